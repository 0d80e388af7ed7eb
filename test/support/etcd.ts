/** Calls etcd's JSON gateway on the test's own server. */
async function call(servers, path, body) {
  const response = await fetch(`${servers.etcdUrl}/v3/kv/${path}`, {
    method: "POST",
    body: JSON.stringify(body),
  });
  return response.json();
}

export async function compact(servers) {
  const { header } = await call(servers, "range", { key: btoa("none") });
  await call(servers, "compaction", { revision: header.revision });
}
