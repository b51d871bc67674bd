// Which local coordinator a file is opened through. A coordinator has the code, mounts, groups and limits of the process
// that started it. A client that it cannot stand in for moves on to an auxiliary one, which it starts if need be.
import { dirname } from "node:path";
import type { ClientEnvironment } from "../session/environment.ts";
import { localRoute, type Route } from "../session/route.ts";

/** The first auxiliary one nearly always fits. It does not where mounts have changed since its start. */
const MAX_AUXILIARIES = 3;
const AUXILIARY_NAME = /\/aux-[0-9a-f]{6}$/;

/** The home of the main coordinator, for that of any. */
export function mainHome(home: string): string {
  return AUXILIARY_NAME.test(home) ? dirname(home) : home;
}

export class LocalChoice {
  /** Whether any coordinator has turned the client away. */
  hasMoved = false;
  private readonly env: ClientEnvironment;
  private readonly home: string;
  /** 0 for the main coordinator. */
  private number = 0;
  private skipsOwner = false;

  constructor(env: ClientEnvironment, home: string) {
    this.env = env;
    this.home = home;
  }

  /** The route to try next, and what to call if that coordinator cannot stand in, unless there is none left. */
  next(owner: Route | undefined): { route: Route; moveOn?: () => void } {
    const { env, home, number } = this;
    const own = number === 0 ? home : `${home}/${env.launcher.auxiliaryName(number)}`;
    const route = owner && !this.skipsOwner ? owner : localRoute(env, own);
    this.skipsOwner = false;
    if (route.home === undefined || (route.home === own && number === MAX_AUXILIARIES)) return { route };
    const moveOn = (): void => {
      this.hasMoved = this.skipsOwner = true;
      if (route.home === own) this.number++;
    };
    return { route, moveOn };
  }
}
