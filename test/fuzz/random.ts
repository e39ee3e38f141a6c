/** Returns a function that gives whole numbers below its argument (xorshift32). */
export function seededRandom(seed: number) {
  let state = Math.imul(seed, 0x9e3779b1) | 1;
  return (limit: number) => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return Math.floor(((state >>> 0) / 2 ** 32) * limit);
  };
}
