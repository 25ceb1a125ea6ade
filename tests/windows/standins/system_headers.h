/* The headers against which gfxbridge's declarations are checked. */
#include <windows.h>
#include <initguid.h>
#include <d3d10_1.h>
#include <d3d11.h>
#include <d3d9.h>
#include <dxvahd.h>
