// Subfiles that lie on the disks of other hosts, each of which has a concentrator for them.
import { H5CoordError } from "../../errors.ts";
import type { Storage } from "../storage.ts";

export interface SubfileStorage extends Storage {
  punch(address: number, size: number): Promise<boolean>;
}

export interface SubfilePlace {
  url: string;
  /** Its name at that concentrator. */
  subfile: string;
}

/** What the config of such a set says. Subfile `k` lies at `urls[k % urls.length]`, in the folder `id`. */
export interface Placement {
  id: string;
  urls: string[];
}

/** The concentrators that this process has been told to trust with its token. */
export interface SubfileHosts {
  readonly urls: readonly string[];
  open(place: SubfilePlace, flag: "read" | "write" | "replace"): Promise<SubfileStorage>;
  remove(place: SubfilePlace): Promise<void>;
  /** The same, where each open keeps the late writes of earlier dumpers out. */
  forDumper(): SubfileHosts;
}

export const CONCENTRATORS_VARIABLE = "H5COORD_CONCENTRATORS";

/** A client that gets this error goes on through its `serve`, if it has one. */
export class SubfilesElsewhere extends H5CoordError {
  constructor(name: string, url: string) {
    super(
      "UNSUPPORTED",
      `${name} has subfiles at the concentrator ${url}. Set H5COORD_URL to a "serve --root" whose --concentrators ` +
        `name that one. The commands check, compact, fuse, stripe and rm need it in ${CONCENTRATORS_VARIABLE}.`,
    );
  }
}

/** Whoever may write a config could otherwise have the token sent anywhere. */
export function trustedHosts(
  hosts: SubfileHosts | undefined,
  name: string,
  { urls }: Placement,
): SubfileHosts {
  const unknown = urls.find((url) => !hosts?.urls.includes(url));
  if (!hosts || unknown !== undefined) throw new SubfilesElsewhere(name, unknown ?? "");
  return hosts;
}
