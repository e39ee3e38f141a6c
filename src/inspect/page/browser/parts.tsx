// Small parts that the sections share. Preact writes every name as a text node, so none is ever read as markup.
import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

export interface Row {
  /** Stays with the row from one report to the next, so that its elements do. */
  key: string;
  cells: ComponentChildren[];
}

interface TableProps {
  /** Each is a title and the classes of its column, such as `Queries.number`. */
  headings: string[];
  rows: Row[];
  /** Rows before "Show more". */
  limit?: number;
  /** Whether rows leave only by age. Then one that the reader is using stays. */
  isLog?: boolean;
}

/** Updates in place. The row that has the focus or the selection keeps them, wherever it moves. */
export function Table({ headings, rows, limit = Infinity, isLog = false }: TableProps): VNode {
  const [most, setMost] = useState(limit);
  const body = useRef<HTMLTableSectionElement>(null);
  const before = useRef<Row[]>([]);
  const { activeElement } = document;
  const { anchorNode, anchorOffset, focusNode, focusOffset, isCollapsed } = getSelection()!;
  const isUsed = (tr: Element): boolean => tr.contains(activeElement) || (!isCollapsed && tr.contains(anchorNode));
  const used = before.current.filter((_, i) => body.current && isUsed(body.current.rows[i]));
  const first = rows.slice(0, most);
  const held = used
    .filter(({ key }) => !first.some((row) => row.key === key))
    .flatMap((old) => rows.find(({ key }) => key === old.key) ?? (isLog ? old : []));
  const shown = (before.current = [...first, ...held]);
  // Moving an element drops its focus and its selection.
  useLayoutEffect(() => {
    if (used.length === 0) return;
    if (activeElement !== document.activeElement) (activeElement as HTMLElement).focus({ preventScroll: true });
    const isIntact = (node: Node | null, offset: number): node is Node =>
      node?.isConnected === true && offset <= (node instanceof Text ? node.length : node.childNodes.length);
    if (!isCollapsed && isIntact(anchorNode, anchorOffset) && isIntact(focusNode, focusOffset))
      getSelection()!.setBaseAndExtent(anchorNode, anchorOffset, focusNode, focusOffset);
  });
  const columns = headings.map((heading) => heading.split("."));
  const cell = (i: number): object => ({ class: columns[i].slice(1).join(" "), "data-title": columns[i][0] });
  return (
    <>
      <table>
        <thead>
          <tr>
            {columns.map(([title], i) => (
              <th {...cell(i)}>{title}</th>
            ))}
          </tr>
        </thead>
        <tbody ref={body}>
          {shown.map(({ key, cells }) => (
            <tr key={key}>
              {cells.map((content, i) => (
                <td {...cell(i)}>{content}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > most && (
        <button class="more" onClick={() => setMost(4 * most)}>
          Show more ({figure(rows.length - most)})
        </button>
      )}
    </>
  );
}

export function Choice<T extends string>(props: {
  label: string;
  options: T[];
  chosen: T;
  choose: (one: T) => void;
}): VNode {
  return (
    <div class="choice" role="group" aria-label={props.label}>
      {props.options.map((one) => (
        <button aria-pressed={one === props.chosen} onClick={() => props.choose(one)}>
          {one}
        </button>
      ))}
    </div>
  );
}

/** Text to paste, with a button. Where the clipboard is not offered, as over plain HTTP, the button selects it. */
export function Snippet({ where, text }: { where: string; text: string }): VNode {
  const [copied, setCopied] = useState("");
  const code = useRef<HTMLPreElement>(null);
  const copy = async (): Promise<void> => {
    try {
      await navigator.clipboard.writeText(text);
      setCopied(text);
    } catch {
      getSelection()!.selectAllChildren(code.current!);
    }
  };
  return (
    <>
      <h3>{where}</h3>
      <div class="snippet">
        <pre ref={code}>{text}</pre>
        <button onClick={() => void copy()}>{copied === text ? "Copied" : "Copy"}</button>
      </div>
    </>
  );
}

/** A query that was forwarded and then failed has not gone well. */
export function ActionTag({ action, rcode }: { action: string; rcode?: string }): VNode {
  const hasFailed = action === "failed" || action === "rejected" || isFailure(rcode);
  const tone = hasFailed ? "bad" : action === "denied" || action === "would-deny" ? "warn" : "good";
  return <span class={`tag ${tone}`}>{action}</span>;
}

export function isFailure(status = "NOERROR"): boolean {
  return !["NOERROR", "NXDOMAIN", "NODATA"].includes(status);
}

export function figure(value: number): string {
  return value.toLocaleString("en-US", { maximumFractionDigits: 1 });
}

export function clockTime(time: string | number, seconds: boolean): string {
  return new Date(time).toLocaleTimeString("en-GB", { timeStyle: seconds ? "medium" : "short" });
}
