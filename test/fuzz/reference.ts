// A plain decoder of DNS messages to compare the product with. It shares no code with it.

export const OPT = 41;
/** For the types whose data may hold compressed names: the bytes before them, and their number. */
const NAMES_IN_DATA = { 2: [0, 1], 5: [0, 1], 6: [0, 2], 12: [0, 1], 15: [2, 1], 33: [6, 1], 39: [0, 1] };
const RARE_TYPES_WITH_NAMES = [3, 4, 7, 8, 9, 14, 17, 18, 21, 24, 26, 30, 35, 36, 46, 47, 64, 65];

class Malformed extends Error {}
const MALFORMED = new Malformed();

/** `odd` is set if a pointer leads to anything but a name that came before: a decoder may then refuse or not. */
function readName(wire: Buffer, start: number, end: number, message) {
  let [text, size, after] = ["", 1, 0];
  const own: number[] = [];
  for (let at = start, hops = 0; ;) {
    if (at >= end || size > 255) throw MALFORMED;
    if (after === 0) own.push(at);
    if (wire[at] === 0) {
      for (const offset of own) message.labels.add(offset);
      return { text, after: after || at + 1 };
    }
    if (wire[at] < 64) {
      const label = wire.toString("latin1", at + 1, at + 1 + wire[at]);
      text += `${escape(label.replace(/[A-Z]/g, (letter) => letter.toLowerCase()))}.`;
      size += wire[at] + 1;
      at += wire[at] + 1;
      continue;
    }
    if (wire[at] < 0xc0 || at + 2 > end || ++hops > 255) throw MALFORMED;
    after ||= at + 2;
    at = wire.readUInt16BE(at) & 0x3fff;
    message.odd ||= !message.labels.has(at) || wire[at] >= 0xc0;
  }
}

const escape = (label: string) => label.replace(/[.\\]/g, "\\$&");

/** The data with its names spelled out, or undefined where they cannot be relied on. */
function readData(wire: Buffer, type: number, at: number, end: number, message) {
  if (RARE_TYPES_WITH_NAMES.includes(type)) return void (message.oddData = true);
  const [before, names] = NAMES_IN_DATA[type] ?? [0, 0];
  const inner = { labels: message.labels, odd: false };
  let text = wire.toString("hex", at, (at += before));
  try {
    for (let left = names; left > 0; left--) {
      const name = readName(wire, at, end, inner);
      text += ` ${name.text} `;
      at = name.after;
    }
  } catch {
    inner.odd = true;
  }
  return inner.odd ? void (message.oddData = true) : text + wire.toString("hex", at, end);
}

/** Undefined unless it is a well-formed message with one question, or with none if `bare`. */
export function decode(wire: Buffer, bare = false) {
  if (wire.length < 12) return undefined;
  const [id, flags, questions, ...counts] = [0, 2, 4, 6, 8, 10].map((at) => wire.readUInt16BE(at));
  const message: any = { id, flags, rcode: flags & 15, records: [], labels: new Set(), odd: false, end: 12 };
  if (questions > 1 || (questions === 0 && !bare)) return undefined;
  try {
    if (questions === 1) {
      const { text, after } = readName(wire, 12, wire.length - 4, message);
      if (message.odd) return undefined;
      Object.assign(message, { name: text, type: wire.readUInt16BE(after), end: after + 4 });
    }
    message.question = wire.subarray(12, message.end);
    for (const [section, count] of counts.entries()) {
      for (let left = count; left > 0; left--) readRecord(wire, section, message);
    }
    return message;
  } catch (error) {
    if (error === MALFORMED) return undefined;
    throw error;
  }
}

function readRecord(wire: Buffer, section: number, message) {
  const start = message.end;
  const { text: name, after } = readName(wire, start, wire.length - 10, message);
  const [type, klass, ttl] = [wire.readUInt16BE(after), wire.readUInt16BE(after + 2), wire.readInt32BE(after + 4)];
  const end = (message.end = after + 10 + wire.readUInt16BE(after + 8));
  if (end > wire.length) throw MALFORMED;
  if (type !== OPT) {
    message.records.push({ section, name, type, klass, ttl, data: readData(wire, type, after + 10, end, message) });
    return;
  }
  if (message.opt || section !== 2) throw MALFORMED;
  // The record is taken out, so no pointer may lead into it.
  for (let at = start; at < after; at++) message.labels.delete(at);
  message.rcode |= wire[after + 4] << 4;
  message.opt = {
    root: wire[start] === 0,
    size: klass,
    version: wire[after + 5],
    data: wire.subarray(after + 10, end),
  };
}

/** The codes of an OPT record's options, or undefined if one overruns it. */
export function optionCodes(data: Buffer) {
  const codes: number[] = [];
  let at = 0;
  for (; at + 4 <= data.length; at += 4 + data.readUInt16BE(at + 2)) codes.push(data.readUInt16BE(at));
  return at === data.length ? codes : undefined;
}
