/* What the layer uses of Vulkan and of its loader's interface, so that building it needs no SDK. 64-bit only. */
#include <stdint.h>

_Static_assert(sizeof(void *) == 8, "handles are declared as pointers");

typedef int32_t VkResult;
typedef void *VkInstance, *VkPhysicalDevice, *VkDevice, *VkQueue, *VkCommandBuffer;
typedef void *VkBuffer, *VkDeviceMemory, *VkSemaphore, *VkFence;
typedef void (*Function)(void);
typedef Function (*GetProcAddr)(void *handle, const char *name);

enum { VK_SUCCESS = 0, VK_ERROR_OUT_OF_HOST_MEMORY = -1, VK_ERROR_INITIALIZATION_FAILED = -3 };
enum { VK_STRUCTURE_TYPE_SUBMIT_INFO = 4, LOADER_INSTANCE_CREATE_INFO = 47, LOADER_DEVICE_CREATE_INFO = 48 };
enum { VK_LAYER_LINK_INFO = 0, VK_LOADER_DATA_CALLBACK = 1 };
enum { VK_API_VERSION_1_1 = 1 << 22 | 1 << 12, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT = 0x10000 };

#define HEADER     \
    int32_t sType; \
    const void *pNext

typedef struct {
    HEADER;
} VkBaseInStructure;

typedef struct {
    uint32_t apiVersion;
    uint64_t rest[102];
} VkPhysicalDeviceProperties;

typedef struct {
    char extensionName[256];
    uint32_t specVersion;
} VkExtensionProperties;

typedef struct {
    HEADER;
    uint32_t flags, queueFamilyIndex, queueCount;
    const float *pQueuePriorities;
} VkDeviceQueueCreateInfo;

typedef struct {
    HEADER;
    uint32_t flags, queueCreateInfoCount;
    const VkDeviceQueueCreateInfo *pQueueCreateInfos;
    uint32_t enabledLayerCount;
    const char *const *ppEnabledLayerNames;
    uint32_t enabledExtensionCount;
    const char *const *ppEnabledExtensionNames;
    const void *pEnabledFeatures;
} VkDeviceCreateInfo;

typedef struct {
    HEADER;
    uint32_t flags;
    uint64_t size;
    uint32_t usage, sharingMode, queueFamilyIndexCount;
    const uint32_t *pQueueFamilyIndices;
} VkBufferCreateInfo;

typedef struct {
    uint64_t size, alignment;
    uint32_t memoryTypeBits;
} VkMemoryRequirements;

typedef struct {
    HEADER;
    uint32_t waitSemaphoreCount;
    const VkSemaphore *pWaitSemaphores;
    const uint32_t *pWaitDstStageMask;
    uint32_t commandBufferCount;
    const VkCommandBuffer *pCommandBuffers;
    uint32_t signalSemaphoreCount;
    const VkSemaphore *pSignalSemaphores;
} VkSubmitInfo;

/* The loader's links and create infos for instances and for devices start alike. */
typedef struct VkLayerLink {
    struct VkLayerLink *pNext;
    GetProcAddr pfnNextGetInstanceProcAddr;
    GetProcAddr pfnNextGetDeviceProcAddr; /* only in a device's link */
} VkLayerLink;

typedef struct {
    HEADER;
    int32_t function;
    union {
        VkLayerLink *pLayerInfo;
        Function pfnSetDeviceLoaderData;
    } u;
} VkLayerCreateInfo;

typedef struct {
    HEADER;
    uint32_t loaderLayerInterfaceVersion;
    GetProcAddr pfnGetInstanceProcAddr, pfnGetDeviceProcAddr, pfnGetPhysicalDeviceProcAddr;
} VkNegotiateLayerInterface;
