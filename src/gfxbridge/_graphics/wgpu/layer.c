/* A Vulkan layer that lets wgpu, which exports no handle, work on exportable buffers and wait for semaphores.
 *
 * It turns the exporting extensions on in each device. Beyond that it changes nothing until a thread arms it, just
 * before one call into wgpu. layer.py does the arming, makes every object, and mirrors the first three structures.
 */
#include "vulkan.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* What it takes to call the next layer about one device. */
typedef struct {
    VkInstance instance;
    VkPhysicalDevice physical;
    VkDevice device;
    GetProcAddr get_instance_proc, get_device_proc;
    Function set_loader_data;
    uint32_t queue_family;
} Chain;

/* A buffer to return from the next vkCreateBuffer. Once `is_taken`, it and its memory live as long as wgpu likes. */
typedef struct {
    VkDevice device;
    VkBuffer buffer;
    VkDeviceMemory memory;
    uint64_t size;
    uint32_t usage;
    uint32_t calls, is_taken, is_bound;
} Substitute;

/* What to put around the next vkQueueSubmit. With no `device`, it only reports whose submission that was. */
typedef struct {
    VkDevice device;
    VkSemaphore wait, signal;
    const VkCommandBuffer *before, *after;
    uint32_t before_count, after_count, calls;
    const Chain *seen;
} Additions;

/* An entry of a list that is searched by `key`. */
typedef struct Node {
    struct Node *next;
    void *key;
} Node;

typedef struct {
    Node node;
    VkInstance handle;
    GetProcAddr get_proc;
} Instance;

typedef struct {
    Node node;
    VkDeviceMemory memory;
} Taken;

typedef struct {
    Node node;
    Chain chain;
    Node *taken;
    VkResult (*create_buffer)(VkDevice, const VkBufferCreateInfo *, const void *, VkBuffer *);
    void (*get_requirements)(VkDevice, VkBuffer, VkMemoryRequirements *);
    VkResult (*bind_memory)(VkDevice, VkBuffer, VkDeviceMemory, uint64_t);
    void (*destroy_buffer)(VkDevice, VkBuffer, const void *);
    void (*free_memory)(VkDevice, VkDeviceMemory, const void *);
    VkResult (*submit)(VkQueue, uint32_t, const VkSubmitInfo *, VkFence);
    void (*destroy)(VkDevice, const void *);
} Device;

static pthread_mutex_t lists = PTHREAD_MUTEX_INITIALIZER;
static Node *instances, *devices;
static _Thread_local Substitute *substitute;
static _Thread_local Additions *additions;

/* Each returns what the thread was armed with, to be put back: a finalizer may run in the middle of a call. */

EXPORT Substitute *gfxbridge_arm_buffer(Substitute *armed) {
    Substitute *previous = substitute;
    substitute = armed;
    return previous;
}

EXPORT Additions *gfxbridge_arm_submit(Additions *armed) {
    Additions *previous = additions;
    additions = armed;
    return previous;
}

/* Lists */

static void insert(Node **list, Node *node, void *key) {
    pthread_mutex_lock(&lists);
    *node = (Node){*list, key};
    *list = node;
    pthread_mutex_unlock(&lists);
}

static void *search(Node **list, void *key, bool removes) {
    pthread_mutex_lock(&lists);
    while (*list && (*list)->key != key) list = &(*list)->next;
    Node *found = *list;
    if (found && removes) *list = found->next;
    pthread_mutex_unlock(&lists);
    return found;
}

/* An instance shares the loader's dispatch table with its physical devices, as a device does with its queues. */
static void *key_of(void *handle) { return *(void **)handle; }
static Instance *instance_of(void *handle) { return search(&instances, key_of(handle), false); }
static Device *device_of(void *handle) { return search(&devices, key_of(handle), false); }

static VkLayerCreateInfo *loader_info(const void *chain, int32_t type, int32_t function) {
    for (const VkBaseInStructure *each = chain; each; each = each->pNext)
        if (each->sType == type && ((const VkLayerCreateInfo *)each)->function == function)
            return (VkLayerCreateInfo *)each;
    return NULL;
}

/* Takes this layer's link off the chain, as the loader expects. */
static const VkLayerLink *next_layer(const void *chain, int32_t type) {
    VkLayerCreateInfo *info = loader_info(chain, type, VK_LAYER_LINK_INFO);
    const VkLayerLink *link = info ? info->u.pLayerInfo : NULL;
    if (link) info->u.pLayerInfo = link->pNext;
    return link;
}

/* Instances and devices */

static VkResult CreateInstance(const VkBaseInStructure *info, const void *allocator, VkInstance *handle) {
    const VkLayerLink *link = next_layer(info->pNext, LOADER_INSTANCE_CREATE_INFO);
    if (!link) return VK_ERROR_INITIALIZATION_FAILED;
    Instance *instance = malloc(sizeof *instance);
    if (!instance) return VK_ERROR_OUT_OF_HOST_MEMORY;
    instance->get_proc = link->pfnNextGetInstanceProcAddr;
    VkResult (*create)(const void *, const void *, VkInstance *) = (void *)instance->get_proc(NULL, "vkCreateInstance");
    VkResult result = create(info, allocator, handle);
    if (result != VK_SUCCESS) return free(instance), result;
    instance->handle = *handle;
    insert(&instances, &instance->node, key_of(*handle));
    return result;
}

static void DestroyInstance(VkInstance handle, const void *allocator) {
    Instance *instance = handle ? search(&instances, key_of(handle), true) : NULL;
    if (!instance) return;
    void (*destroy)(VkInstance, const void *) = (void *)instance->get_proc(handle, "vkDestroyInstance");
    destroy(handle, allocator);
    free(instance);
}

static const char *const EXPORTING[] = {"VK_KHR_external_memory_fd", "VK_KHR_external_semaphore_fd"};

/* Appends to `names` each exporting extension that the device has and that is not there yet. */
static VkResult add_extensions(Instance *instance, VkPhysicalDevice physical, const char **names, uint32_t *count) {
    void (*describe)(VkPhysicalDevice, VkPhysicalDeviceProperties *) =
        (void *)instance->get_proc(instance->handle, "vkGetPhysicalDeviceProperties");
    VkResult (*list)(VkPhysicalDevice, const char *, uint32_t *, VkExtensionProperties *) =
        (void *)instance->get_proc(instance->handle, "vkEnumerateDeviceExtensionProperties");
    VkPhysicalDeviceProperties properties;
    describe(physical, &properties);
    if (properties.apiVersion < VK_API_VERSION_1_1) return VK_SUCCESS; /* They would need further extensions. */

    uint32_t present_count = 0;
    VkResult result = list(physical, NULL, &present_count, NULL);
    if (result < 0) return result;
    VkExtensionProperties *present = calloc(present_count + 1, sizeof *present);
    if (!present) return VK_ERROR_OUT_OF_HOST_MEMORY;
    result = list(physical, NULL, &present_count, present);
    for (size_t wanted = 0; result >= 0 && wanted < COUNT(EXPORTING); wanted++) {
        bool is_present = false, is_named = false;
        for (uint32_t i = 0; i < present_count; i++) is_present |= !strcmp(present[i].extensionName, EXPORTING[wanted]);
        for (uint32_t i = 0; i < *count; i++) is_named |= !strcmp(names[i], EXPORTING[wanted]);
        if (is_present && !is_named) names[(*count)++] = EXPORTING[wanted];
    }
    free(present);
    return result < 0 ? result : VK_SUCCESS;
}

static VkResult CreateDevice(
    VkPhysicalDevice physical, const VkDeviceCreateInfo *info, const void *allocator, VkDevice *handle
) {
    Instance *instance = instance_of(physical);
    const VkLayerLink *link = next_layer(info->pNext, LOADER_DEVICE_CREATE_INFO);
    const VkLayerCreateInfo *callback = loader_info(info->pNext, LOADER_DEVICE_CREATE_INFO, VK_LOADER_DATA_CALLBACK);
    if (!instance || !link || !callback) return VK_ERROR_INITIALIZATION_FAILED;
    GetProcAddr get_proc = link->pfnNextGetDeviceProcAddr;
    VkResult (*create)(VkPhysicalDevice, const VkDeviceCreateInfo *, const void *, VkDevice *) =
        (void *)link->pfnNextGetInstanceProcAddr(instance->handle, "vkCreateDevice");
    Device *device = calloc(1, sizeof *device);
    if (!device) return VK_ERROR_OUT_OF_HOST_MEMORY;

    const char *names[info->enabledExtensionCount + COUNT(EXPORTING)];
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++) names[i] = info->ppEnabledExtensionNames[i];
    VkDeviceCreateInfo extended = *info;
    extended.ppEnabledExtensionNames = names;
    VkResult result = add_extensions(instance, physical, names, &extended.enabledExtensionCount);
    if (result == VK_SUCCESS) result = create(physical, &extended, allocator, handle);
    if (result != VK_SUCCESS) return free(device), result;

    /* wgpu makes one queue. */
    uint32_t family = info->queueCreateInfoCount ? info->pQueueCreateInfos[0].queueFamilyIndex : 0;
    device->chain = (Chain){
        instance->handle, physical, *handle, instance->get_proc, get_proc, callback->u.pfnSetDeviceLoaderData, family,
    };
    device->create_buffer = (void *)get_proc(*handle, "vkCreateBuffer");
    device->get_requirements = (void *)get_proc(*handle, "vkGetBufferMemoryRequirements");
    device->bind_memory = (void *)get_proc(*handle, "vkBindBufferMemory");
    device->destroy_buffer = (void *)get_proc(*handle, "vkDestroyBuffer");
    device->free_memory = (void *)get_proc(*handle, "vkFreeMemory");
    device->submit = (void *)get_proc(*handle, "vkQueueSubmit");
    device->destroy = (void *)get_proc(*handle, "vkDestroyDevice");
    insert(&devices, &device->node, key_of(*handle));
    return result;
}

static void DestroyDevice(VkDevice handle, const void *allocator) {
    Device *device = handle ? search(&devices, key_of(handle), true) : NULL;
    if (!device) return;
    device->destroy(handle, allocator);
    free(device);
}

/* Buffers */

static bool is_substitute(VkDevice device, VkBuffer buffer) {
    return substitute && substitute->is_taken && substitute->device == device && substitute->buffer == buffer;
}

static VkResult CreateBuffer(VkDevice handle, const VkBufferCreateInfo *info, const void *allocator, VkBuffer *buffer) {
    Device *device = device_of(handle);
    bool is_first = substitute && substitute->device == handle && !substitute->calls++;
    bool is_plain = !info->pNext && !info->flags && !allocator;
    if (!(is_first && is_plain && info->size <= substitute->size && !(info->usage & ~substitute->usage)))
        return device->create_buffer(handle, info, allocator, buffer);
    Taken *taken = malloc(sizeof *taken);
    if (!taken) return VK_ERROR_OUT_OF_HOST_MEMORY;
    taken->memory = substitute->memory;
    insert(&device->taken, &taken->node, substitute->buffer);
    substitute->is_taken = true;
    *buffer = substitute->buffer;
    return VK_SUCCESS;
}

static void GetBufferMemoryRequirements(VkDevice handle, VkBuffer buffer, VkMemoryRequirements *needs) {
    device_of(handle)->get_requirements(handle, buffer, needs);
    /* wgpu allocates what it is told, and that memory goes unused. */
    if (is_substitute(handle, buffer)) needs->size = needs->alignment;
}

static VkResult BindBufferMemory(VkDevice handle, VkBuffer buffer, VkDeviceMemory memory, uint64_t offset) {
    if (!is_substitute(handle, buffer)) return device_of(handle)->bind_memory(handle, buffer, memory, offset);
    VkResult result = device_of(handle)->bind_memory(handle, buffer, substitute->memory, 0);
    substitute->is_bound = result == VK_SUCCESS;
    return result;
}

static void DestroyBuffer(VkDevice handle, VkBuffer buffer, const void *allocator) {
    Device *device = device_of(handle);
    Taken *taken = search(&device->taken, buffer, true);
    device->destroy_buffer(handle, buffer, allocator);
    if (taken) device->free_memory(handle, taken->memory, NULL);
    free(taken);
}

/* Submissions */

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *batches, VkFence fence) {
    Device *device = device_of(queue);
    Additions *added = additions;
    if (added && !added->device) added->calls++, added->seen = &device->chain;
    if (!added || added->device != device->chain.device || !count || added->calls++)
        return device->submit(queue, count, batches, fence);

    /* A wait holds back all later batches, and a signal follows all earlier ones. */
    static const uint32_t every_stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    VkSubmitInfo all[count + 2], *next = all;
    if (added->wait || added->before_count)
        *next++ = (VkSubmitInfo){
            VK_STRUCTURE_TYPE_SUBMIT_INFO, NULL, !!added->wait, &added->wait, &every_stage, added->before_count,
            added->before, 0, NULL,
        };
    for (uint32_t i = 0; i < count; i++) *next++ = batches[i];

    /* wgpu's own signals move behind ours, so that when it finds a submission done, our part of it is done too. */
    VkSubmitInfo *last = next - 1, *ending = next++;
    *ending = *last;
    ending->waitSemaphoreCount = ending->commandBufferCount = 0;
    VkCommandBuffer commands[last->commandBufferCount + added->after_count + 1];
    for (uint32_t i = 0; i < last->commandBufferCount; i++) commands[i] = last->pCommandBuffers[i];
    for (uint32_t i = 0; i < added->after_count; i++) commands[last->commandBufferCount++] = added->after[i];
    last->pCommandBuffers = commands;
    last->signalSemaphoreCount = !!added->signal;
    last->pSignalSemaphores = &added->signal;
    return device->submit(queue, (uint32_t)(next - all), all, fence);
}

/* The loader's way in */

static Function GetDeviceProcAddr(VkDevice handle, const char *name);
static Function GetInstanceProcAddr(VkInstance handle, const char *name);

#define HOOK(call) \
    if (!strcmp(name, "vk" #call)) return (Function)call

static Function device_hook(const char *name) {
    HOOK(GetDeviceProcAddr);
    HOOK(DestroyDevice);
    HOOK(CreateBuffer);
    HOOK(GetBufferMemoryRequirements);
    HOOK(BindBufferMemory);
    HOOK(DestroyBuffer);
    HOOK(QueueSubmit);
    return NULL;
}

static Function GetDeviceProcAddr(VkDevice handle, const char *name) {
    Function hook = device_hook(name);
    return hook ? hook : device_of(handle)->chain.get_device_proc(handle, name);
}

static Function GetInstanceProcAddr(VkInstance handle, const char *name) {
    HOOK(GetInstanceProcAddr);
    HOOK(CreateInstance);
    HOOK(DestroyInstance);
    HOOK(CreateDevice);
    Function hook = device_hook(name);
    if (hook || !handle) return hook;
    Instance *instance = instance_of(handle);
    return instance ? instance->get_proc(handle, name) : NULL;
}

EXPORT VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *interface) {
    if (interface->loaderLayerInterfaceVersion < 2) return VK_ERROR_INITIALIZATION_FAILED;
    interface->loaderLayerInterfaceVersion = 2;
    interface->pfnGetInstanceProcAddr = GetInstanceProcAddr;
    interface->pfnGetDeviceProcAddr = GetDeviceProcAddr;
    interface->pfnGetPhysicalDeviceProcAddr = NULL;
    return VK_SUCCESS;
}
