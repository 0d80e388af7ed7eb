/**
 * Creates a saved object again as a backup tool does: with a new UID, and without its status and its
 * owner references. The server gives every field to whoever creates an object, so `managedFields`
 * are put back by a patch.
 */
export async function restore(
  client,
  kind,
  { metadata, status: _status, ...content },
  changes = {},
) {
  const { namespace, name, labels, annotations, finalizers, generateName, managedFields } = {
    ...metadata,
    ...changes,
  };
  const { ownerReferences } = changes;
  const created = await client.create(kind, {
    ...content,
    metadata: { namespace, name, labels, annotations, finalizers, generateName, ownerReferences },
  });
  return managedFields
    ? client.patch(kind, created.metadata, { merge: { metadata: { managedFields } } })
    : created;
}

/** Removes an object at once, as the loss of a cluster does. */
export async function lose(client, kind, key) {
  await client.patch(kind, key, { merge: { metadata: { finalizers: null } } }).catch((error) => {
    if (error.reason !== "NotFound") throw error;
  });
  await client.delete(kind, key, { gracePeriodSeconds: 0 });
}
