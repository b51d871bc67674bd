import { urlOf } from "../../client/blocks/invitation.ts";
import { connectToAny } from "../../client/session/guest-route.ts";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { listenForGuests } from "../../processes/guest-port.ts";
import { messageOf } from "../../shared/errors.ts";
import { PORTS_VARIABLE } from "../../shared/protocol/invitation.ts";
import { ignore } from "../../shared/wait.ts";
import type { Partner } from "./meeting.ts";

const DIAL_MS = 8000;

/** Each host listens as a file's owner does, and connects to the other as a guest. Gives what failed, on either. */
export async function connectionProblems(partner: Partner, own: string, other: string): Promise<string[]> {
  let problem: string | undefined;
  const listener = await listenForGuests("network", ignore, { info: ignore, warn: ignore }).catch(
    (error: unknown) => {
      problem = `${own} cannot let other hosts join. ${messageOf(error)}`;
    },
  );
  try {
    const port = await partner.exchange(
      listener && {
        urls: listener.addresses().map((address) => urlOf(address, listener.port)),
        certificate: listener.certificate,
      },
    );
    try {
      if (port) (await connectToAny(nodeEnvironment(), port, DIAL_MS)).close();
    } catch (error) {
      problem ??=
        `${own} cannot connect to ${other} (${messageOf(error)}). Allow TCP between them; if only some ports are ` +
        `open, set ${PORTS_VARIABLE}=FIRST-LAST for all jobs. Or run "h5coord serve" where all hosts reach it.`;
    }
    return [problem, await partner.exchange(problem)].filter((each) => each !== undefined);
  } finally {
    listener?.close();
  }
}
