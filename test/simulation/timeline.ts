interface Event {
  at: number;
  /** Events of one moment run in the order in which they were added. */
  order: number;
  run: (() => void) | undefined;
}

/** Simulated time: a heap of what is due. */
export class Timeline {
  now = 0;
  private readonly heap: Event[] = [];
  private added = 0;

  /** Set the result's `run` to undefined to cancel it. */
  after(ms: number, run: () => void): Event {
    const { heap } = this;
    const event = { at: this.now + ms, order: this.added++, run };
    let slot = heap.length;
    for (; slot > 0 && isBefore(event, heap[(slot - 1) >> 1]); slot = (slot - 1) >> 1)
      heap[slot] = heap[(slot - 1) >> 1];
    return (heap[slot] = event);
  }

  runUntil(end: number) {
    while (this.heap.length > 0 && this.heap[0].at <= end) {
      const { at, run } = this.takeFirst();
      this.now = at;
      run?.();
    }
    this.now = end;
  }

  private takeFirst() {
    const { heap } = this;
    const first = heap[0];
    const last = heap.pop()!;
    if (last === first) return first;
    let slot = 0;
    for (let child = 1; child < heap.length; child = 2 * slot + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1], heap[child])) child++;
      if (!isBefore(heap[child], last)) break;
      heap[slot] = heap[child];
      slot = child;
    }
    heap[slot] = last;
    return first;
  }
}

function isBefore(a: Event, b: Event) {
  return a.at < b.at || (a.at === b.at && a.order < b.order);
}
