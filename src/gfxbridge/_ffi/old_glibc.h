/* setup.py puts this before every C part, so that a wheel built on a new glibc loads on an old one.
 *
 * glibc 2.34 moved these functions from libdl.so.2 to libc.so.6, under a new version. Naming their old version is
 * not enough: the linker would record it as libc's, which loaders before 2.30 refuse. So they ask for no version.
 */
__asm__(".symver dladdr, dladdr@");
__asm__(".symver dlopen, dlopen@");
__asm__(".symver dlsym, dlsym@");
