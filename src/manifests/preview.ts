import { mapInParallel } from "../base/index.ts";
import { previewListed, stageOf, watchPlaces } from "../children/index.ts";
import { isApiError } from "../client/index.ts";
import type { KindName, ObjectKey, ObjectReference } from "../resource/index.ts";
import { Dropped } from "./dropped.ts";
import type { Preview } from "./options.ts";
import { failureOf } from "./outcome.ts";
import { planDefined, restsOnAnyOf, type Item, type Planning } from "./plan.ts";

function referenceTo(
  { apiVersion, kind }: KindName,
  { namespace, name }: ObjectKey,
): ObjectReference {
  return { apiVersion, kind, ...(namespace && { namespace }), name };
}

/** The server tries each apply, and stores nothing. */
export async function previewList(items: readonly Item[], options: Planning): Promise<Preview> {
  /** `undefined` for an object that would be created. */
  const paths = new Map<Item, string[] | undefined>();
  const tryAll = (some: readonly Item[]): Promise<unknown> =>
    mapInParallel(
      some.filter(({ listed }) => listed),
      {
        limit: 16,
        async work(item) {
          try {
            paths.set(item, await previewListed(item.listed!, options));
          } catch (error) {
            item.error = error;
          }
        },
      },
    );
  const foundations = items.filter((item) => stageOf(item) === "foundations");
  await tryAll(foundations);
  // The server can say nothing of an object whose Namespace or CRD is not there yet.
  const isNew = restsOnAnyOf(foundations.filter((item) => paths.get(item) === undefined));
  const others = items.filter((item) => stageOf(item) !== "foundations" && !isNew(item));
  await planDefined(
    others.filter(({ definedAs }) => definedAs),
    options,
  );
  await tryAll(others);
  // A binding is checked against its role, which the same list may be about to create.
  const isEarly = ({ kind, error }: Item): boolean =>
    kind.endsWith("RoleBinding") && isApiError(error, "NotFound");
  const failed = items.filter((item) => item.error !== undefined && !isEarly(item));
  if (failed.length > 0) throw failureOf(failed, options) as Error;
  const [failure] = await watchPlaces(options);
  if (failure !== undefined) throw failure as Error;

  const created = items
    .filter((item) => paths.get(item) === undefined)
    .map((item) => referenceTo(item, item.key));
  const changed = items
    .filter((item) => paths.get(item)?.length)
    .map((item) => ({ ...referenceTo(item, item.key), paths: paths.get(item)! }));
  const deleted = (await new Dropped(items, options).preview()).map(({ kind, object }) =>
    referenceTo(kind, object.metadata),
  );
  const state = created.length + changed.length + deleted.length === 0 ? "ready" : "progressing";
  const message = `${created.length} would be created, ${changed.length} changed and ${deleted.length} deleted`;
  return { state, message, created, changed, deleted };
}
