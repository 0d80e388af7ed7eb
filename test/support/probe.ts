export const health = { port: 0, host: "127.0.0.1" };

export async function probe(operator, path) {
  const response = await fetch(`http://127.0.0.1:${operator.inspect().ports.health}${path}`);
  return `${response.status} ${await response.text()}`;
}
