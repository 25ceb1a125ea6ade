/* A program written to Khronos' headers alone. Only its last check names gfxbridge.
 *
 * Usage: client SCENARIO. It prints "ok" after the last check, and exits with 1 at the first that fails.
 */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <windows.h>
#include <initguid.h>
#include <d3d10_1.h>
#include <d3d11.h>
#include <GL/gl.h>
#include <CL/cl_d3d10.h>
#include <CL/cl_d3d11.h>
#include <CL/cl_dx9_media_sharing.h>
#include <CL/cl_gl.h>
#include <CL/cl_icd.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))
#define OK(call) CHECK((call) == 0)
#define FAILS(code, creation) CHECK(!(creation) && error == code)
#define FROM(library, name) ((__typeof__(&name))GetProcAddress(LoadLibraryA(library), #name))
#define CL(name) FROM("OpenCL.dll", name)
#define KHR(name) ((name##KHR_fn)CL(clGetExtensionFunctionAddressForPlatform)(platform, #name "KHR"))
#define REFERENCES(object) ((object)->lpVtbl->AddRef(object), (object)->lpVtbl->Release(object))

enum { WIDTH = 38, HEIGHT = 10 };
static const size_t origin[3], region[3] = {WIDTH, HEIGHT, 1};
static unsigned char before[HEIGHT][WIDTH * 4], after[HEIGHT][WIDTH * 4];

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_kernel kernel;
static cl_int error;

static int has(const char *extension) {
    static char of_device[16384], of_platform[16384];
    OK(CL(clGetPlatformIDs)(1, &platform, NULL));
    OK(CL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    OK(CL(clGetDeviceInfo)(device, CL_DEVICE_EXTENSIONS, sizeof of_device, of_device, NULL));
    OK(CL(clGetPlatformInfo)(platform, CL_PLATFORM_EXTENSIONS, sizeof of_platform, of_platform, NULL));
    return strstr(of_device, extension) && strstr(of_platform, extension);
}

static void open_context(const cl_context_properties *properties) {
    const char *source = "kernel void invert(read_only image2d_t in, write_only image2d_t out) {"
                         "    int2 at = (int2)(get_global_id(0), get_global_id(1));"
                         "    write_imagef(out, at, 1 - read_imagef(in, at));"
                         "}";
    CHECK(context = CL(clCreateContext)(properties, 1, &device, NULL, NULL, &error));
    CHECK(queue = CL(clCreateCommandQueue)(context, device, 0, &error));
    cl_program program = CL(clCreateProgramWithSource)(context, 1, &source, NULL, &error);
    OK(CL(clBuildProgram)(program, 0, NULL, NULL, NULL, NULL));
    CHECK(kernel = CL(clCreateKernel)(program, "invert", &error));
    OK(CL(clReleaseProgram)(program));
}

static void close_context(void) {
    OK(CL(clReleaseKernel)(kernel));
    OK(CL(clReleaseCommandQueue)(queue));
    OK(CL(clReleaseContext)(context));
}

static cl_int launch(cl_kernel which) {
    return CL(clEnqueueNDRangeKernel)(queue, which, 2, NULL, region, NULL, 0, NULL, NULL);
}

static cl_int invert(cl_mem in, cl_mem out) {
    OK(CL(clSetKernelArg)(kernel, 0, sizeof in, &in));
    OK(CL(clSetKernelArg)(kernel, 1, sizeof out, &out));
    return launch(kernel);
}

static void check_inverted(const unsigned char *pixels, size_t pitch, int row_bytes) {
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < row_bytes; x++) CHECK(pixels[y * pitch + x] == 255 - before[y][x]);
}

static void check_command(cl_event event, cl_command_type expected) {
    cl_command_type type;
    OK(CL(clGetEventInfo)(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL));
    CHECK(type == expected);
    OK(CL(clReleaseEvent)(event));
}

static void enumerate(ID3D11Device *d3d) {
    cl_device_id found[2] = {NULL, (cl_device_id)1};
    cl_uint count = 0, source = CL_D3D11_DEVICE_KHR, set = CL_PREFERRED_DEVICES_FOR_D3D11_KHR;
    OK(KHR(clGetDeviceIDsFromD3D11)(platform, source, d3d, set, 1, found, &count));
    CHECK(count >= 1 && found[0] == device && found[1] == (cl_device_id)1);
    CHECK(KHR(clGetDeviceIDsFromD3D11)(platform, source, d3d, set, 0, found, &count) == CL_INVALID_VALUE);
    CHECK(KHR(clGetDeviceIDsFromD3D11)(platform, source, d3d, set, 1, NULL, NULL) == CL_INVALID_VALUE);
    CHECK(KHR(clGetDeviceIDsFromD3D11)(platform, source, NULL, set, 1, found, NULL) == CL_INVALID_VALUE);
    CHECK(KHR(clGetDeviceIDsFromD3D11)(NULL, source, d3d, set, 1, found, NULL) == CL_INVALID_PLATFORM);
}

/* Slice 0 of a texture array is inverted into slice 1. */
static void direct3d11(void) {
    CHECK(has("cl_khr_d3d11_sharing"));
    ID3D11Device *d3d;
    ID3D11DeviceContext *commands;
    OK(D3D11CreateDevice(NULL, D3D_DRIVER_TYPE_HARDWARE, NULL, 0, NULL, 0, D3D11_SDK_VERSION, &d3d, NULL, &commands));
    D3D11_TEXTURE2D_DESC desc = {WIDTH, HEIGHT, 1, 2, DXGI_FORMAT_R8G8B8A8_UNORM, {1}, 0, D3D11_BIND_SHADER_RESOURCE};
    ID3D11Texture2D *texture, *staging;
    OK(ID3D11Device_CreateTexture2D(d3d, &desc, NULL, &texture));
    desc.Usage = D3D11_USAGE_STAGING, desc.BindFlags = 0, desc.CPUAccessFlags = D3D11_CPU_ACCESS_READ;
    OK(ID3D11Device_CreateTexture2D(d3d, &desc, NULL, &staging));
    ULONG references = REFERENCES(d3d);

    enumerate(d3d);
    open_context((cl_context_properties[]){CL_CONTEXT_D3D11_DEVICE_KHR, (cl_context_properties)d3d, 0});
    cl_mem images[2];
    for (int slice = 0; slice < 2; slice++)
        CHECK(images[slice] = KHR(clCreateFromD3D11Texture2D)(context, CL_MEM_READ_WRITE, texture, slice, &error));
    CHECK(REFERENCES(texture) == 3);
    FAILS(CL_INVALID_D3D11_RESOURCE_KHR, KHR(clCreateFromD3D11Texture2D)(context, 1, texture, 1, &error));
    FAILS(CL_INVALID_D3D11_RESOURCE_KHR, KHR(clCreateFromD3D11Texture3D)(context, 1, (void *)texture, 0, &error));
    FAILS(CL_INVALID_D3D11_RESOURCE_KHR, KHR(clCreateFromD3D11Buffer)(context, 1, NULL, &error));
    FAILS(CL_INVALID_D3D10_RESOURCE_KHR, KHR(clCreateFromD3D10Buffer)(context, 1, NULL, &error));

    void *resource;
    cl_uint number = 9;
    cl_mem plain = CL(clCreateBuffer)(context, CL_MEM_READ_WRITE, 4, NULL, &error);
    OK(CL(clGetMemObjectInfo)(images[1], CL_MEM_D3D11_RESOURCE_KHR, sizeof resource, &resource, NULL));
    OK(CL(clGetImageInfo)(images[1], CL_IMAGE_D3D11_SUBRESOURCE_KHR, sizeof number, &number, NULL));
    CHECK(resource == texture && number == 1);
    CHECK(CL(clGetMemObjectInfo)(images[1], CL_MEM_D3D11_RESOURCE_KHR, 4, &resource, NULL) == CL_INVALID_VALUE);
    CHECK(CL(clGetMemObjectInfo)(plain, CL_MEM_D3D11_RESOURCE_KHR, 8, &resource, NULL) == CL_INVALID_D3D11_RESOURCE_KHR);
    OK(CL(clGetContextInfo)(context, CL_CONTEXT_D3D11_PREFER_SHARED_RESOURCES_KHR, sizeof number, &number, NULL));
    CHECK(number == CL_FALSE);
    cl_device_id member;
    OK(CL(clGetContextInfo)(context, CL_CONTEXT_DEVICES, sizeof member, &member, NULL));
    cl_context unshared = CL(clCreateContext)(NULL, 1, &member, NULL, NULL, &error);
    number = 9;
    OK(CL(clGetContextInfo)(unshared, CL_CONTEXT_D3D10_PREFER_SHARED_RESOURCES_KHR, sizeof number, &number, NULL));
    CHECK(number == CL_FALSE);
    OK(CL(clReleaseContext)(unshared));

    clEnqueueAcquireD3D11ObjectsKHR_fn acquire = KHR(clEnqueueAcquireD3D11Objects);
    clEnqueueReleaseD3D11ObjectsKHR_fn release = KHR(clEnqueueReleaseD3D11Objects);
    cl_event event, gate = CL(clCreateUserEvent)(context, &error);
    CHECK(acquire(queue, 1, &plain, 0, NULL, NULL) == CL_INVALID_MEM_OBJECT);
    CHECK(acquire(queue, 0, images, 0, NULL, NULL) == CL_INVALID_VALUE);
    CHECK(acquire(queue, 2, images, 1, NULL, NULL) == CL_INVALID_EVENT_WAIT_LIST);
    CHECK(release(queue, 2, images, 0, NULL, NULL) == CL_D3D11_RESOURCE_NOT_ACQUIRED_KHR);
    ID3D11DeviceContext_UpdateSubresource(commands, (void *)texture, 0, NULL, before, sizeof *before, 0);
    OK(acquire(queue, 2, images, 1, &gate, &event));
    check_command(event, CL_COMMAND_ACQUIRE_D3D11_OBJECTS_KHR);
    CHECK(acquire(queue, 1, images, 0, NULL, NULL) == CL_D3D11_RESOURCE_ALREADY_ACQUIRED_KHR);
    OK(invert(images[0], images[1]));
    OK(release(queue, 2, images, 0, NULL, &event));
    check_command(event, CL_COMMAND_RELEASE_D3D11_OBJECTS_KHR);
    OK(CL(clSetUserEventStatus)(gate, CL_COMPLETE));

    D3D11_MAPPED_SUBRESOURCE mapped;
    ID3D11DeviceContext_CopyResource(commands, (void *)staging, (void *)texture);
    OK(ID3D11DeviceContext_Map(commands, (void *)staging, 1, D3D11_MAP_READ, 0, &mapped));
    check_inverted(mapped.pData, mapped.RowPitch, WIDTH * 4);
    ID3D11DeviceContext_Unmap(commands, (void *)staging, 1);

    OK(CL(clReleaseEvent)(gate) | CL(clReleaseMemObject)(plain));
    OK(CL(clReleaseMemObject)(images[0]) | CL(clReleaseMemObject)(images[1]));
    close_context();
    CHECK(REFERENCES(texture) == 1 && REFERENCES(d3d) == references);
}

static void direct3d10(void) {
    CHECK(has("cl_khr_d3d10_sharing"));
    ID3D10Device *d3d;
    ID3D10Buffer *buffer;
    D3D10_BUFFER_DESC desc = {sizeof before, D3D10_USAGE_STAGING, 0, D3D10_CPU_ACCESS_READ | D3D10_CPU_ACCESS_WRITE};
    OK(D3D10CreateDevice(NULL, D3D10_DRIVER_TYPE_HARDWARE, NULL, 0, D3D10_SDK_VERSION, &d3d));
    OK(ID3D10Device_CreateBuffer(d3d, &desc, &(D3D10_SUBRESOURCE_DATA){before}, &buffer));
    OK(KHR(clGetDeviceIDsFromD3D10)(platform, CL_D3D10_DEVICE_KHR, d3d, CL_ALL_DEVICES_FOR_D3D10_KHR, 1, &device, NULL));
    open_context((cl_context_properties[]){CL_CONTEXT_D3D10_DEVICE_KHR, (cl_context_properties)d3d, 0});
    FAILS(CL_INVALID_D3D10_RESOURCE_KHR, KHR(clCreateFromD3D10Texture2D)(context, 1, (void *)buffer, 0, &error));
    FAILS(CL_INVALID_D3D10_RESOURCE_KHR, KHR(clCreateFromD3D10Texture3D)(context, 1, (void *)buffer, 0, &error));
    cl_mem memory = KHR(clCreateFromD3D10Buffer)(context, CL_MEM_READ_WRITE, buffer, NULL);
    OK(KHR(clEnqueueAcquireD3D10Objects)(queue, 1, &memory, 0, NULL, NULL));
    OK(CL(clEnqueueReadBuffer)(queue, memory, CL_TRUE, 0, sizeof after, after, 0, NULL, NULL));
    for (size_t at = 0; at < sizeof after; at++) ((unsigned char *)after)[at] ^= 255;
    OK(CL(clEnqueueWriteBuffer)(queue, memory, CL_FALSE, 0, sizeof after, after, 0, NULL, NULL));
    OK(KHR(clEnqueueReleaseD3D10Objects)(queue, 1, &memory, 0, NULL, NULL));
    void *mapped;
    OK(ID3D10Buffer_Map(buffer, D3D10_MAP_READ, 0, &mapped));
    check_inverted(mapped, sizeof *before, WIDTH * 4);
    ID3D10Buffer_Unmap(buffer);
    OK(CL(clReleaseMemObject)(memory));
    close_context();
    CHECK(!ID3D10Buffer_Release(buffer) && !ID3D10Device_Release(d3d));
}

/* Each command that can use `surface` must give `expected`. */
static void use_surface(cl_mem surface, cl_mem other, cl_int expected) {
    cl_mem buffer = CL(clCreateBuffer)(context, CL_MEM_READ_WRITE, sizeof after, NULL, &error);
    size_t pitch;
#define GIVES(command, ...) CHECK(CL(clEnqueue##command)(queue, __VA_ARGS__, 0, NULL, NULL) == expected)
    GIVES(ReadImage, surface, CL_TRUE, origin, region, 0, 0, after);
    GIVES(CopyImage, surface, other, origin, origin, region);
    GIVES(CopyImageToBuffer, surface, buffer, origin, region, 0);
    GIVES(FillImage, surface, (float[4]){0}, origin, region);
    GIVES(CopyImage, other, surface, origin, origin, region);
    GIVES(CopyBufferToImage, buffer, surface, 0, origin, region);
    GIVES(WriteImage, surface, CL_TRUE, origin, region, 0, 0, after);
    GIVES(MigrateMemObjects, 2, (cl_mem[]){buffer, surface}, 0);
    void *mapped = CL(clEnqueueMapImage)(queue, surface, 1, CL_MAP_READ, origin, region, &pitch, 0, 0, 0, 0, &error);
    CHECK(error == expected);
    if (mapped) GIVES(UnmapMemObject, surface, mapped);
    CHECK(invert(surface, other) == expected);
    GIVES(Task, kernel);
    cl_kernel clone = CL(clCloneKernel)(kernel, &error);
    OK(CL(clRetainKernel)(clone) | CL(clReleaseKernel)(clone));
    CHECK(launch(clone) == expected);
    OK(CL(clReleaseKernel)(clone) | CL(clReleaseMemObject)(buffer));
}

/* The luma plane of an NV12 surface is inverted, on a device made for one thread. */
static void media(void) {
    IDirect3D9 *direct3d = FROM("d3d9.dll", Direct3DCreate9)(D3D_SDK_VERSION);
    IDirect3DDevice9 *d3d;
    D3DPRESENT_PARAMETERS present = {16, 16, .SwapEffect = D3DSWAPEFFECT_DISCARD, .Windowed = TRUE};
    DWORD behaviour = D3DCREATE_SOFTWARE_VERTEXPROCESSING;
    OK(IDirect3D9_CreateDevice(direct3d, 0, D3DDEVTYPE_HAL, GetDesktopWindow(), behaviour, &present, &d3d));
    cl_dx9_surface_info_khr info = {0}, echo;
    D3DLOCKED_RECT locked;
    OK(IDirect3DDevice9_CreateOffscreenPlainSurface(d3d, WIDTH, HEIGHT, MAKEFOURCC('N', 'V', '1', '2'), 0,
                                                    &info.resource, NULL));
    OK(IDirect3DSurface9_LockRect(info.resource, &locked, NULL, 0));
    for (int y = 0; y < HEIGHT; y++) memcpy((char *)locked.pBits + y * locked.Pitch, before[y], WIDTH);
    OK(IDirect3DSurface9_UnlockRect(info.resource));

    CHECK(has("cl_khr_dx9_media_sharing"));
    cl_dx9_media_adapter_type_khr type = CL_ADAPTER_D3D9_KHR;
    cl_uint set = CL_ALL_DEVICES_FOR_DX9_MEDIA_ADAPTER_KHR;
    clGetDeviceIDsFromDX9MediaAdapterKHR_fn list = KHR(clGetDeviceIDsFromDX9MediaAdapter);
    CHECK(list(platform, 0, &type, &d3d, set, 1, &device, NULL) == CL_INVALID_VALUE);
    CHECK(list(platform, 1, NULL, &d3d, set, 1, &device, NULL) == CL_INVALID_VALUE);
    CHECK(list(platform, 1, &type, NULL, set, 1, &device, NULL) == CL_INVALID_VALUE);
    OK(list(platform, 1, &type, &d3d, set, 1, &device, NULL));
    open_context((cl_context_properties[]){CL_CONTEXT_ADAPTER_D3D9_KHR, (cl_context_properties)d3d, 0});
    FAILS(CL_INVALID_DX9_MEDIA_SURFACE_KHR, KHR(clCreateFromDX9MediaSurface)(context, 1, type, NULL, 0, &error));
    cl_mem luma = KHR(clCreateFromDX9MediaSurface)(context, CL_MEM_READ_WRITE, type, &info, 0, &error), other[2];
    OK(CL(clGetMemObjectInfo)(luma, CL_MEM_DX9_MEDIA_SURFACE_INFO_KHR, sizeof echo, &echo, NULL));
    OK(memcmp(&echo, &info, sizeof info));
    for (int index = 0; index < 2; index++)
        other[index] = CL(clCreateImage)(context, CL_MEM_READ_WRITE, &(cl_image_format){CL_R, CL_UNORM_INT8},
                                         &(cl_image_desc){CL_MEM_OBJECT_IMAGE2D, WIDTH, HEIGHT}, NULL, &error);
    CHECK(CL(clGetImageInfo)(other[0], CL_IMAGE_DX9_MEDIA_PLANE_KHR, 4, &set, NULL) == CL_INVALID_DX9_MEDIA_SURFACE_KHR);

    use_surface(luma, other[0], CL_DX9_MEDIA_SURFACE_NOT_ACQUIRED_KHR);
    OK(invert(other[1], other[0]));
    OK(KHR(clEnqueueAcquireDX9MediaSurfaces)(queue, 1, &luma, 0, NULL, NULL));
    use_surface(luma, other[0], CL_SUCCESS);
    OK(CL(clEnqueueCopyImage)(queue, other[0], luma, origin, origin, region, 0, NULL, NULL));
    OK(KHR(clEnqueueReleaseDX9MediaSurfaces)(queue, 1, &luma, 0, NULL, NULL));
    CHECK(launch(kernel) == CL_DX9_MEDIA_SURFACE_NOT_ACQUIRED_KHR);

    OK(IDirect3DSurface9_LockRect(info.resource, &locked, NULL, D3DLOCK_READONLY));
    check_inverted(locked.pBits, locked.Pitch, WIDTH);
    OK(IDirect3DSurface9_UnlockRect(info.resource));
    OK(CL(clReleaseMemObject)(luma) | CL(clReleaseMemObject)(other[0]) | CL(clReleaseMemObject)(other[1]));
    close_context();
    CHECK(!IDirect3DSurface9_Release(info.resource) && !IDirect3DDevice9_Release(d3d));
}

static DWORD WINAPI invert_without_gl(void *given) {
    cl_mem *images = given;
    OK(CL(clEnqueueAcquireGLObjects)(queue, 2, images, 0, NULL, NULL));
    OK(invert(images[0], images[1]));
    OK(CL(clEnqueueReleaseGLObjects)(queue, 2, images, 0, NULL, NULL));
    return CL(clFinish)(queue);
}

/* One texture is inverted into another: on the GL thread, then on a thread that has no context. */
static void wgl(void) {
    CHECK(has("cl_khr_gl_sharing") && has("cl_khr_gl_event"));
    HDC dc = GetDC(CreateWindowA("STATIC", NULL, 0, 0, 0, 16, 16, NULL, NULL, NULL, NULL));
    PIXELFORMATDESCRIPTOR format = {sizeof format, 1, PFD_DRAW_TO_WINDOW | PFD_SUPPORT_OPENGL, PFD_TYPE_RGBA, 32};
    CHECK(SetPixelFormat(dc, ChoosePixelFormat(dc, &format), &format));
    HGLRC gl = wglCreateContext(dc);
    CHECK(wglMakeCurrent(dc, gl));
    cl_context_properties properties[] = {CL_GL_CONTEXT_KHR, (intptr_t)gl, CL_WGL_HDC_KHR, (intptr_t)dc, 0};
    OK(KHR(clGetGLContextInfo)(properties, CL_CURRENT_DEVICE_FOR_GL_CONTEXT_KHR, sizeof device, &device, NULL));
    open_context(properties);
    cl_mem images[2];
    for (int index = 0; index < 2; index++) {
        GLuint name;
        glGenTextures(1, &name);
        glBindTexture(GL_TEXTURE_2D, name);
        glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MIN_FILTER, GL_NEAREST);
        glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA8, WIDTH, HEIGHT, 0, GL_RGBA, GL_UNSIGNED_BYTE, before);
        CHECK(images[index] = CL(clCreateFromGLTexture)(context, CL_MEM_READ_WRITE, GL_TEXTURE_2D, 0, name, &error));
    }
    for (int elsewhere = 0; elsewhere < 2; elsewhere++) {
        glTexSubImage2D(GL_TEXTURE_2D, 0, 0, 0, WIDTH, HEIGHT, GL_RGBA, GL_UNSIGNED_BYTE, before);
        glFinish();
        if (elsewhere) OK(WaitForSingleObject(CreateThread(NULL, 0, invert_without_gl, images, 0, NULL), 60000));
        else OK(invert_without_gl(images));
        glGetTexImage(GL_TEXTURE_2D, 0, GL_RGBA, GL_UNSIGNED_BYTE, after);
        check_inverted(*after, sizeof *after, WIDTH * 4);
    }
    CHECK(wglGetCurrentContext() == gl && glGetError() == GL_NO_ERROR);
    /* The objects stay, and so does the layer's thread: the process must end all the same. */
}

/* The C runtime that Python shares with programs built by Microsoft's compiler. */
static void undisturbed(void) {
    CHECK(FROM("ucrtbase.dll", _setmode)(1, _O_TEXT) != -1);
    CHECK(has("cl_khr_d3d11_sharing"));
    CHECK(FROM("ucrtbase.dll", _setmode)(1, _O_TEXT) == _O_TEXT);
    CHECK(FROM("ucrtbase.dll", signal)(SIGINT, SIG_DFL) == SIG_DFL);
}

/* The loader fills an empty entry of a layer's table with the driver's function. */
static void sets_arguments_directly(void) {
    cl_int (*initialize)(cl_uint, const cl_icd_dispatch *, cl_uint *, const cl_icd_dispatch **) =
        (void *)GetProcAddress(GetModuleHandleA("gfxbridge_layer.dll"), "clInitLayer");
    const cl_icd_dispatch *table;
    OK(initialize(149, &(cl_icd_dispatch){0}, &(cl_uint){0}, &table));
    CHECK(table->clCreateFromD3D11BufferKHR && !table->clSetKernelArg);
}

int main(int count, char **arguments) {
    CHECK(count >= 2);
    for (size_t at = 0; at < sizeof before; at++) ((unsigned char *)before)[at] = at * 2654435761u >> 13;
    if (!strcmp(arguments[1], "echo")) {
        for (int index = 2; index < count; index++) puts(arguments[index]);
        return 0xC0000409;
    }
    if (!strcmp(arguments[1], "dxgi")) undisturbed(), direct3d11(), direct3d10(), sets_arguments_directly();
    else if (!strcmp(arguments[1], "media")) media();
    else if (!strcmp(arguments[1], "wgl")) wgl();
    else {
        printf("sharing %d, ", has("cl_khr_dx9_media_sharing"));
        printf("Python %d, ", GetModuleHandleA("_ctypes.pyd") != NULL);
    }
    puts("ok");
    return 0;
}
