/* Lets the server link until the other parts of the folder exist. */
#include "postgres.h"

#include "parked_internal.h"

#define WEAK __attribute__((weak))
extern void NoteAuthenticated(void);
WEAK void NoteAuthenticated(void) {}
WEAK ParkVerdict ReserveParking(const ParkKey *key) { return PARK_NOT_FULL; }
WEAK void AnnounceParked(void) {}
WEAK void WaitForArrival(Arrival *arrival) {}
WEAK ParkVerdict JudgeSession(void) { return PARK_NOT_COMMAND; }
WEAK void ResetSessionState(void) {}
