// The evidence that belongs to the node and not to one thread or process. It is one block of memory, which is empty
// when it is all zeros, and which threads and processes may use at once.
import { WALK_TABLE_BYTES } from "./walks.js";

/** Changes with the layout or the meaning of the memory. Only instances with the same number may share it. */
export const EVIDENCE_LAYOUT = 1;
export const EVIDENCE_BYTES: number = WALK_TABLE_BYTES;
