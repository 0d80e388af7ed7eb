import { BlockList, isIP } from "node:net";

export type Environment = Readonly<Record<string, string | undefined>>;

/** A URL's host as sockets want it: an IPv6 address without its brackets. */
export function hostOf(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, "");
}

/** `undefined` unless it is an http, https or socks5 URL. */
export function parseProxyUrl(text: string): URL | undefined {
  const url = URL.parse(text.includes("://") ? text : `http://${text}`);
  return url !== null && /^(https?|socks5h?):$/.test(url.protocol) ? url : undefined;
}

/** The proxy that the environment names for a server, by Go's rules. Loopback never has one. */
export function proxyFromEnvironment(server: URL, env: Environment): URL | undefined {
  const variable = server.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const text = env[variable] || env[variable.toLowerCase()];
  const exceptions = `localhost,127.0.0.0/8,::1,${env.NO_PROXY || env.no_proxy || ""}`.split(",");
  if (!text || exceptions.some((rule) => isExempt(server, rule.trim().toLowerCase()))) {
    return undefined;
  }
  const url = parseProxyUrl(text);
  // The value is not quoted, as it may hold a password.
  if (url === undefined) throw new Error(`${variable} must be an http, https or socks5 URL`);
  return url;
}

function isExempt(server: URL, rule: string): boolean {
  if (rule === "*") return true;
  const host = hostOf(server);
  const [, network, bits] = /^(.+)\/(\d{1,3})$/.exec(rule) ?? [];
  if (network !== undefined) return isInSubnet(host, network, Number(bits));

  const [, named = rule, port] = (!isIP(rule) && /^\[?(.*?)\]?(?::(\d+))?$/.exec(rule)) || [];
  const serverPort = server.port || (server.protocol === "https:" ? "443" : "80");
  if (named === "" || (port !== undefined && port !== serverPort)) return false;
  if (isIP(named)) return isInSubnet(host, named, isIP(named) === 4 ? 32 : 128);
  const domain = named.replace(/^\*\./, ".");
  if (isIP(host)) return false;
  return domain.startsWith(".") ? host.endsWith(domain) : `.${host}`.endsWith(`.${domain}`);
}

function isInSubnet(host: string, network: string, bits: number): boolean {
  const version = isIP(network);
  if (version === 0 || isIP(host) !== version || bits > (version === 4 ? 32 : 128)) return false;
  const family = version === 4 ? "ipv4" : "ipv6";
  const subnet = new BlockList();
  subnet.addSubnet(network, bits, family);
  return subnet.check(host, family);
}
