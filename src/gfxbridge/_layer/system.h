/* What layer.c needs of the operating system. */

#ifdef _WIN32
#include <windows.h>
#include <fcntl.h>
#ifdef _MSC_VER
#pragma comment(lib, "advapi32")
#endif
#define EXPORT __declspec(dllexport)
#define SETTING(name) setting(L"" name)
#define SET_ARGV "PyConfig_SetArgv"
#define DECODE "PyUnicode_FromWideChar"
#define LENGTH wcslen
typedef wchar_t letter;
typedef volatile LONG shared_int;

typedef SRWLOCK mutex;
#define UNLOCKED SRWLOCK_INIT
#define lock AcquireSRWLockExclusive
#define unlock ReleaseSRWLockExclusive
static void *symbol(void *library, const char *name) { return (void *)GetProcAddress(library, name); }
static void *load(const letter *path) { return LoadLibraryExW(path, NULL, LOAD_WITH_ALTERED_SEARCH_PATH); }

static void *hosts_python(void) {
    for (int minor = 11; minor < 40; minor++) {
        char name[32];
        snprintf(name, sizeof name, "python3%d.dll", minor);
        if (GetModuleHandleA(name)) return GetModuleHandleA(name);
    }
    return NULL;
}

static void pin(void *address) {
    HMODULE module;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN, address, &module);
}

/* The loader's own test for when to distrust the environment. `gfxbridge run` asks it too. */
EXPORT int gfxbridge_is_elevated(void) {
    union { TOKEN_MANDATORY_LABEL label; char room[sizeof(TOKEN_MANDATORY_LABEL) + SECURITY_MAX_SID_SIZE]; } level;
    HANDLE token;
    DWORD size;
    if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token)) return 1;
    BOOL known = GetTokenInformation(token, TokenIntegrityLevel, &level, sizeof level, &size);
    CloseHandle(token);
    if (!known) return 1;
    PSID sid = level.label.Label.Sid;
    return *GetSidSubAuthority(sid, *GetSidSubAuthorityCount(sid) - 1) > SECURITY_MANDATORY_MEDIUM_RID;
}

/* Not getenv: the host may have changed the environment through another C runtime than ours. */
static letter *variable(const letter *name) {
    DWORD room = GetEnvironmentVariableW(name, NULL, 0);
    letter *value = room ? calloc(room, sizeof *value) : NULL;
    if (value) GetEnvironmentVariableW(name, value, room);
    return value;
}

/* Settings name code to run, so an elevated program takes them only from where an administrator put them. */
static const letter *setting(const letter *name) {
    if (!gfxbridge_is_elevated()) return variable(name);
    const letter *key = L"SOFTWARE\\gfxbridge";
    DWORD size;
    if (RegGetValueW(HKEY_LOCAL_MACHINE, key, name, RRF_RT_REG_SZ, NULL, NULL, &size)) return NULL;
    letter *value = calloc(size, 1);
    if (value) RegGetValueW(HKEY_LOCAL_MACHINE, key, name, RRF_RT_REG_SZ, NULL, value, &size);
    return value;
}

/* The loader offers a registered layer to every program. It serves only those that name it. */
static int is_wanted(void) {
    HMODULE own = NULL;
    DWORD flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    GetModuleHandleExW(flags, (const letter *)&tables, &own);
    letter *names = variable(L"OPENCL_LAYERS"), *next;
    int wanted = 0;
    for (letter *name = names; name && !wanted; name = next) {
        if ((next = wcschr(name, L';'))) *next++ = 0;
        wanted = GetModuleHandleW(name) == own;
    }
    free(names);
    return wanted;
}

/* DLLs' destructors run after Windows has ended every other thread, of which one may have held the GIL. */
static int is_exiting(void) {
    static BOOLEAN(NTAPI *volatile ask)(void);
    if (!ask) ask = symbol(GetModuleHandleA("ntdll.dll"), "RtlDllShutdownInProgress");
    return ask && ask();
}

/* It names no code, so an elevated program may take it from the environment too. An empty value has size 1. */
static int shows_cpus_as_gpus(void) { return GetEnvironmentVariableW(L"GFXBRIDGE_AS_GPU", NULL, 0) > 1; }

static int uses_direct3d9(void) { return GetModuleHandleA("d3d9.dll") != NULL; }

static int asks_for_direct3d(word parameter) {
    uint32_t asked = (uint32_t)parameter;
    return (asked >= 0x2028 && asked <= 0x202A) || (asked >= 0x4015 && asked <= 0x401F) || asked == 0x402C ||
           asked == 0x402D;
}

/* Starting Python, and importing NumPy, put the standard streams in binary mode, in a C runtime that the
 * host may share. Setting a mode is the only way to learn the one before. */
static int stream_modes[3];
static void ignore_closed_stream(void) {}

static void set_stream_modes(int saves) {
    void *runtime = GetModuleHandleA("ucrtbase.dll");
    int (*set_mode)(int, int) = symbol(runtime, "_setmode");
    void *(*set_handler)(void *) = symbol(runtime, "_set_thread_local_invalid_parameter_handler");
    if (!set_mode || !set_handler) return;
    void *handler = set_handler((void *)ignore_closed_stream);
    for (int stream = 0; stream < 3; stream++) {
        if (saves) stream_modes[stream] = set_mode(stream, _O_BINARY);
        if (stream_modes[stream] > 0) set_mode(stream, stream_modes[stream]);
    }
    set_handler(handler);
}
#define save_stream_modes() set_stream_modes(1)
#define restore_stream_modes() set_stream_modes(0)
static void (*const call_at_exit)(void (*)(void)) = NULL;
#else
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>
#define EXPORT __attribute__((visibility("default")))
#define SETTING(name) getenv(name)
#define SET_ARGV "PyConfig_SetBytesArgv"
#define DECODE "PyUnicode_DecodeFSDefaultAndSize"
#define LENGTH strlen
typedef char letter;
typedef _Atomic int shared_int;

typedef pthread_mutex_t mutex;
#define UNLOCKED PTHREAD_MUTEX_INITIALIZER
#define lock pthread_mutex_lock
#define unlock pthread_mutex_unlock
static void *symbol(void *library, const char *name) { return dlsym(library, name); }
/* Extension modules expect the interpreter's symbols to be global. */
static void *load(const letter *path) { return dlopen(path, RTLD_NOW | RTLD_GLOBAL); }

static void *hosts_python(void) {
    void *program = dlopen(NULL, RTLD_NOW);
    return dlsym(program, "Py_IsInitialized") ? program : NULL;
}

static void pin(void *address) {
    Dl_info found;
    if (dladdr(address, &found)) dlopen(found.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
}

static void (*exit_action)(void);
static pid_t exit_process;

/* A forked child may never get Python's lock. */
static void run_exit_action(void) {
    if (getpid() == exit_process) exit_action();
}

static void call_at_exit(void (*action)(void)) {
    exit_action = action;
    exit_process = getpid();
    atexit(run_exit_action);
}

static int shows_cpus_as_gpus(void) {
    const char *value = getenv("GFXBRIDGE_AS_GPU");
    return value && *value;
}

#define is_wanted() 1
#define is_exiting() 0
#define uses_direct3d9() 0
#define asks_for_direct3d(parameter) 0
#define save_stream_modes()
#define restore_stream_modes()
#endif
