/* Preprocessed for the test that compares our constants with Khronos'. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_d3d10.h>
#include <CL/cl_d3d11.h>
#include <CL/cl_dx9_media_sharing.h>
