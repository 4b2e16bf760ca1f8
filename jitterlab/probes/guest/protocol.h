/* What the guest's first process and the plugin say to each other. */
#pragma once
#include "../qemu/announce.h"

/* QEMU translates an instruction with this constant once the guest has booted. */
#define BOOTED 0x62616c7265747469

/* Beside the markers of `record program`. */
#define COMMAND_HAS_ENDED 100
