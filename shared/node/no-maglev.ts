// Switches off Maglev, the middle one of V8's compilers, for this process. Node 20 and 22.9 have it off already.
//
// In Node 26.10 it compiles `next < length ? next : undefined` after a loop to always give `undefined`, where the
// result has never yet been a number. No one can tell which other code it gets wrong, so all of it goes without.
import { setFlagsFromString } from "node:v8";

setFlagsFromString("--no-maglev");
