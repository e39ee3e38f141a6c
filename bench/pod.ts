// A pod: a network namespace behind a veth pair, whose queries arrive by a link as they do on a node.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type Command, Daemon, output } from "./processes.js";

const GATEWAY = "10.244.0.1";
const ADDRESS = "10.244.0.2";

export class Pod {
  private constructor(private readonly holder: Daemon) {}

  static async create(): Promise<Pod> {
    const holder = new Daemon(["unshare", "--net", "sh", "-c", "echo; exec cat"]);
    await once(holder.child.stdout, "data", { signal: AbortSignal.timeout(5000) });
    const pod = new Pod(holder);
    const onNode = `ip link add pod type veth peer name eth0 netns ${holder.child.pid}
      ip address add ${GATEWAY}/24 dev pod; ip link set pod up`;
    const inPod = `ip link set lo up; ip address add ${ADDRESS}/24 dev eth0; ip link set eth0 up
      ip route add default via ${GATEWAY}`;
    await output(["sh", "-ec", onNode]);
    await output(pod.inside(["sh", "-ec", inPod]));
    return pod;
  }

  /** How many UDP datagrams its programs have sent. */
  get datagramsSent(): number {
    const table = readFileSync(`/proc/${this.holder.child.pid}/net/snmp`, "latin1");
    const [names, values] = table.match(/^Udp:.*/gm)?.map((line) => line.split(" ")) ?? [];
    return Number(values[names.indexOf("OutDatagrams")]);
  }

  inside(command: Command): Command {
    return ["nsenter", `--net=/proc/${this.holder.child.pid}/ns/net`, ...command];
  }

  stop(): Promise<void> {
    return this.holder.stop();
  }
}
