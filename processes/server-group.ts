// `serve --etcd`: from the options to membership of a group.
import type { Log } from "../coordinator/core/service.ts";
import { etcdGateway } from "../coordinator/journal/etcd/gateway.ts";
import { joinGroup, type StandbyGroup } from "../coordinator/journal/etcd/group.ts";
import type { Environment } from "../shared/environment.ts";
import { readSetting } from "../shared/node/settings.ts";

/** Makes the coordinator a member of a group, of which one is active and the others stand by. */
export interface EtcdOptions {
  /** The client URLs of etcd's members, with commas between them. */
  urls: string;
  /** Coordinators with the same prefix form one group. Default: `/h5coord`. */
  prefix?: string;
  /** The path of the PEM certificate of etcd's authority. */
  ca?: string;
  /** The path of the PEM certificate to show to etcd. */
  cert?: string;
  /** The path of that certificate's private key. */
  key?: string;
  /** The user, where etcd has authentication. */
  user?: string;
  /** Default: `H5COORD_ETCD_PASSWORD`. */
  password?: string;
  /** For how many seconds a silent member stays active. Default: 2. */
  leaseSeconds?: number;
  /** Whether to compact etcd's history, which is that of all its keys. Default: only if no other program has keys there. */
  compact?: boolean;
}

/** @internal */
export function joinEtcdGroup(
  env: Environment,
  log: Log,
  options: EtcdOptions,
  url: string,
): Promise<StandbyGroup> {
  const { urls, user, prefix, leaseSeconds, compact } = options;
  const [ca, cert, key] = (["ca", "cert", "key"] as const).map((name) => {
    const path = options[name];
    return path === undefined ? undefined : readSetting(path, `--etcd-${name}`);
  });
  const password =
    options.password ?? (user === undefined ? undefined : env.variable("H5COORD_ETCD_PASSWORD"));
  const etcd = etcdGateway({ urls, ca, cert, key, user, password });
  return joinGroup({ env, log, etcd, prefix, leaseSeconds, compact, urls: [url] });
}
