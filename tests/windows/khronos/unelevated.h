/* Under Wine every process is elevated. A layer built after this header thinks that none is. */
#include <windows.h>
#undef SECURITY_MANDATORY_MEDIUM_RID
#define SECURITY_MANDATORY_MEDIUM_RID MAXDWORD
