// Copies between typed arrays, four elements at a step: V8 checks an array anew at each step of a loop, which costs
// more than the move. `set` would need a view, and so allocate. The two ranges may not overlap.

export function moveWords(to: Int32Array, at: number, from: Int32Array, start: number, count: number): void {
  const last = count - 4;
  if (last < 0) {
    for (let i = 0; i < count; i++) to[at + i] = from[start + i];
    return;
  }
  // The last step goes back over some of the one before it.
  for (let step = 0; step < count; step += 4) {
    const i = step < last ? step : last;
    to[at + i] = from[start + i];
    to[at + i + 1] = from[start + i + 1];
    to[at + i + 2] = from[start + i + 2];
    to[at + i + 3] = from[start + i + 3];
  }
}

/** The same, apart so that V8 sees one kind of array in each. */
export function moveBytes(to: Uint8Array, at: number, from: Uint8Array, start: number, count: number): void {
  const last = count - 4;
  if (last < 0) {
    for (let i = 0; i < count; i++) to[at + i] = from[start + i];
    return;
  }
  for (let step = 0; step < count; step += 4) {
    const i = step < last ? step : last;
    to[at + i] = from[start + i];
    to[at + i + 1] = from[start + i + 1];
    to[at + i + 2] = from[start + i + 2];
    to[at + i + 3] = from[start + i + 3];
  }
}

export function sameWords(a: Int32Array, aFrom: number, b: Int32Array, bFrom: number, count: number): boolean {
  for (let i = 0; i < count; i++) if (a[aFrom + i] !== b[bFrom + i]) return false;
  return true;
}
