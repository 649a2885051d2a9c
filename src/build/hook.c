/* Loaded into every program of a build. If that program is a compiler, or a cache in front of one, this replaces it with
 * `regguard launch --hooked PATH ARGV0 ARGS...` before its main() runs. If it is make, ninja, CMake or a part of any compiler, this
 * notes how it was started.
 *
 * It intercepts no function and is linked with no C library, so that it loads under any glibc. It calls nothing that a
 * sanitiser intercepts. */

#include <elf.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <time.h>

extern long syscall(long, ...) __attribute__((weak));
extern unsigned long getauxval(unsigned long) __attribute__((weak));
/* Only glibc has this, and only glibc gives a constructor the program's arguments. */
extern const char *gnu_get_libc_version(void) __attribute__((weak));

/* For a program that sets its own ASAN_OPTIONS. AddressSanitizer would refuse to start after this library. */
const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

/* The value of a variable that is set and not empty. `name` ends with its `=`. */
static char *variable(char **envp, const char *name) {
    for (; *envp; envp++) {
        int at = 0;
        while (name[at] && name[at] == (*envp)[at]) at++;
        if (!name[at]) return (*envp)[at] ? *envp + at : 0;
    }
    return 0;
}

/* Whether a path's file name is in a list whose items end with a colon. A version or `_r` may follow the name. */
static int is_listed(const char *path, const char *list) {
    const char *name = path;
    for (; *path; path++)
        if (*path == '/') name = path + 1;
    while (list && *list) {
        const char *rest = name;
        while (*list != ':' && *list && *list == *rest) list++, rest++;
        int is_version = rest[0] == '-' && rest[1] >= '0' && rest[1] <= '9';
        if (*list == ':' && (!*rest || is_version || (rest[0] == '_' && rest[1] == 'r'))) return 1;
        while (*list && *list++ != ':') continue;
    }
    return 0;
}

static void put(long file, const char *text) {
    const volatile char *end = text;
    while (*end++) continue;
    syscall(SYS_write, file, text, end - text);
}

/* Writes what tools.rs reads, to a file that is named for the time. Only a tool's note has the variables. */
static void note(const char *exe, char **argv, char **envp, int is_tool) {
    char *run = variable(envp, "REGGUARD_RUN="), dir[4096];
    char tool[] = "0123456789abcdef.tool", host[] = "0123456789abcdef.host", *name = is_tool ? tool : host;
    struct timespec now;
    if (!run || syscall(SYS_getcwd, dir, sizeof dir) < 0 || syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now)) return;
    unsigned long long time = now.tv_sec * 1000000000ULL + now.tv_nsec;
    for (int at = 15; at >= 0; at--, time >>= 4) name[at] = 'a' + (time & 15);
    long folder = syscall(SYS_openat, AT_FDCWD, run, O_RDONLY);
    long file = syscall(SYS_openat, folder, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    put(file, dir);
    for (; is_tool && *envp; envp++) put(file, *envp);
    put(file, "");
    put(file, exe);
    while (*++argv) put(file, *argv);
    syscall(SYS_close, file);
    syscall(SYS_close, folder);
}

__attribute__((constructor)) static void start(int argc, char **argv, char **envp) {
    if (!gnu_get_libc_version || !syscall || !getauxval || argc < 1) return;
    char *regguard = variable(envp, "REGGUARD_EXE="), *compilers = variable(envp, "REGGUARD_COMPILERS=");
    if (!regguard || variable(envp, "REGGUARD_LAUNCHED=")) return;

    char exe[4096];
    long length = syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", exe, sizeof exe - 1);
    if (length <= 0) return;
    exe[length] = 0;
    if (is_listed(exe, variable(envp, "REGGUARD_TOOLS="))) note(exe, argv, envp, 1);
    int names_compiler = is_listed(argv[0], compilers) || (argc > 1 && is_listed(argv[1], compilers));
    int is_cache = is_listed(exe, variable(envp, "REGGUARD_CACHES="));
    if (is_cache || is_listed(exe, compilers) || is_listed(exe, "cc1:cc1plus:f951:collect2:cmake:") || is_listed(argv[0], "as:ld:"))
        note(exe, argv, envp, 0);
    if (!is_listed(exe, compilers) && !(is_cache && names_compiler)) return;

    char *next[argc + 5];
    next[0] = regguard;
    next[1] = "launch";
    next[2] = "--hooked";
    /* The path that it was started by, from which nvcc finds its toolkit. */
    next[3] = (char *)getauxval(AT_EXECFN);
    for (int at = 0; at <= argc; at++) ((char *volatile *)next)[at + 4] = argv[at];
    /* If this fails, the compiler just runs. */
    syscall(SYS_execve, regguard, next, envp);
}
