import { expect, test } from "vitest";
import { KeyRecord } from "../../../src/controller/keys/key-record.ts";
import { Primary } from "../../../src/controller/run/primary.ts";
import { apiError } from "../../support/scripted-source.ts";

test("a patch is made anew if the reconciler's own write overtakes it", async () => {
  const at = (resourceVersion) => ({ metadata: { name: "a", uid: "a", resourceVersion } });
  const sent = [];
  const client = {
    refresh: async () => at("2"),
    async patch(_kind, { resourceVersion }) {
      if (sent.push(resourceVersion) > 1) return at("3");
      primary.noteWrite({ action: { verb: "update" } }, at("2"));
      throw apiError(409, "Conflict");
    },
  };
  const primary = new Primary(at("1"), { client, record: new KeyRecord() });
  await primary.patch(() => [{ op: "add", path: "/status", value: {} }]);
  expect(sent).toEqual(["1", "2"]);
});
