/* A DXVA-HD device over a real Direct3D 9 device. Wine has none. */
#include <windows.h>
#include <initguid.h>
#include <d3d9.h>
#include <dxvahd.h>
#include <stdlib.h>

typedef struct {
    IDXVAHD_Device face;
    ULONG references;
    IDirect3DDevice9 *device;
} Video;

static ULONG WINAPI add_ref(IDXVAHD_Device *self) { return ++((Video *)self)->references; }

static ULONG WINAPI release(IDXVAHD_Device *self) {
    Video *video = (Video *)self;
    if (--video->references) return video->references;
    IDirect3DDevice9_Release(video->device);
    free(video);
    return 0;
}

static HRESULT WINAPI query(IDXVAHD_Device *self, REFIID iid, void **out) {
    *out = IsEqualIID(iid, &IID_IDXVAHD_Device) || IsEqualIID(iid, &IID_IUnknown) ? self : NULL;
    return *out ? (add_ref(self), S_OK) : E_NOINTERFACE;
}

static HRESULT WINAPI get_caps(IDXVAHD_Device *self, DXVAHD_VPDEVCAPS *caps) {
    *caps = (DXVAHD_VPDEVCAPS){.InputPool = D3DPOOL_SYSTEMMEM, .OutputFormatCount = 5, .InputFormatCount = 2};
    return S_OK;
}

static HRESULT WINAPI get_input_formats(IDXVAHD_Device *self, UINT count, D3DFORMAT *formats) {
    if (count != 2) return E_INVALIDARG;
    formats[0] = D3DFMT_X8R8G8B8;
    formats[1] = D3DFMT_A8R8G8B8;
    return S_OK;
}

static HRESULT WINAPI create_surface(IDXVAHD_Device *self, UINT width, UINT height, D3DFORMAT format, D3DPOOL pool,
                                     DWORD usage, DXVAHD_SURFACE_TYPE type, UINT count, IDirect3DSurface9 **out,
                                     HANDLE *shared) {
    if (pool != D3DPOOL_SYSTEMMEM || usage || type != DXVAHD_SURFACE_TYPE_VIDEO_INPUT || count != 1)
        return E_INVALIDARG;
    return IDirect3DDevice9_CreateOffscreenPlainSurface(((Video *)self)->device, width, height, format, pool, out,
                                                        shared);
}

static IDXVAHD_DeviceVtbl methods = {
    .QueryInterface = query,
    .AddRef = add_ref,
    .Release = release,
    .CreateVideoSurface = create_surface,
    .GetVideoProcessorDeviceCaps = get_caps,
    .GetVideoProcessorInputFormats = get_input_formats,
};

IDXVAHD_Device *create_video_device(IDirect3DDevice9 *device) {
    Video *video = malloc(sizeof *video);
    *video = (Video){{&methods}, 1, device};
    IDirect3DDevice9_AddRef(device);
    return &video->face;
}
