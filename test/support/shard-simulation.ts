// Replicas of the real state machines, against a model of the API server, in simulated time.
import { ShardMember } from "../../src/sharding/member.ts";

const timing = { leaseDurationMs: 15_000, renewDeadlineMs: 10_000, periodMs: 2_000 };
const timeoutMs = 5_000;
const faultsEndAt = 70_000;
const endsAt = 160_000;
const all = (1n << 256n) - 1n;

function randomFrom(seed) {
  let state = Math.imul(seed, 0x9e3779b1) | 1;
  return () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
}

/** `breach` leaves out one rule of the protocol. */
function modelServer(breach) {
  const leases = new Map();
  let version = 0;
  let leader = undefined;
  let staleList = [];
  let lists = 0;
  const answers = {
    claim({ claim, over }, name) {
      if (leases.get(name)?.resourceVersion !== over?.resourceVersion) return "failed";
      const resourceVersion = String(++version);
      return leases
        .set(name, { name, resourceVersion, uid: over?.uid ?? resourceVersion, ...claim })
        .get(name);
    },
    list(_request, name) {
      const fresh = [...leases.values()];
      if (++lists % 40 === 0) staleList = fresh;
      return breach === "cached list"
        ? [
            ...staleList.filter((each) => each.name !== name),
            ...fresh.filter((each) => each.name === name),
          ]
        : fresh;
    },
    delete({ lease }) {
      const stored = leases.get(lease.name);
      if (
        stored &&
        stored.resourceVersion !== lease.resourceVersion &&
        breach !== "delete without a precondition"
      )
        return "failed";
      leases.delete(lease.name);
      return "deleted";
    },
    "read-leader": () => leader,
    "write-leader"({ holder, over }, name) {
      if (leader?.resourceVersion !== over?.resourceVersion) return "failed";
      const isReleased = breach === "release in place of a handover" && holder !== name;
      return (leader = {
        holder: isReleased ? "" : holder,
        resourceVersion: String(++version),
        renewal: String(version),
        durationMs: timing.leaseDurationMs,
      });
    },
  };
  return { leases, answer: (request, name) => answers[request.type](request, name) };
}

/** A replica without sharding, as the first release has it. It works on everything while it leads. */
function electedReplica(name) {
  let seen;
  let write;
  const leaderLease = {
    dueAt: 0,
    leadsUntil: -Infinity,
    next: () => write ?? { type: "read-leader" },
    take(lease, { request, sentAt, now }) {
      write = undefined;
      leaderLease.dueAt = now + timing.periodMs;
      if (lease === "failed") return;
      if (lease?.renewal !== seen?.renewal) seen = { ...lease, at: now };
      if (request.type === "write-leader") leaderLease.leadsUntil = sentAt + timing.renewDeadlineMs;
      else if (!lease?.holder || lease.holder === name || now - seen.at >= lease.durationMs) {
        write = { type: "write-leader", holder: name, over: lease };
        leaderLease.dueAt = now;
      }
    },
  };
  return { leaderLease, update() {} };
}

/** Throws if two replicas may ever work on one bucket, or if they do not share all buckets once the faults have ended. */
export function simulate(seed, { replicas: count, breach = "" }) {
  const random = randomFrom(seed);
  const server = modelServer(breach);
  const replicas = [];
  const slots = new Map();
  const roughness = random() ** 2 * 0.3;
  const hasElected = random() < 0.3;
  let now = 0;
  let outageUntil = 0;
  const at = (time, action) => {
    const slot = Math.max(now, Math.ceil(time / 10) * 10);
    if (!slots.get(slot)?.push(action)) slots.set(slot, [action]);
  };
  const isRough = () => now < faultsEndAt && random() < roughness;
  const delay = () => (isRough() ? random() ** 2 * 25_000 : random() * 40);
  const alive = () => replicas.filter(({ isDead }) => !isDead);
  const workOf = ({ member: { claims, leaderLease, worksUntil } }) =>
    claims ? (now < worksUntil ? claims.writable : 0n) : now < leaderLease.leadsUntil ? all : 0n;
  const fail = (problem) => {
    throw new Error(`Seed ${seed}, at ${now} ms: ${problem}`);
  };

  function act(replica, action) {
    if (replica.isDead) return;
    if (now < replica.pausedUntil) return at(replica.pausedUntil, () => act(replica, action));
    const { member } = replica;
    const before = workOf(replica);
    const led = now < member.leaderLease.leadsUntil;
    member.update(now);
    action();
    member.update(now);
    // It may still renew the leader's Lease, but begins no term.
    if (replica.state === "left") member.leaderLease.leadsUntil = -Infinity;
    if (
      workOf(replica) & ~before &&
      alive().some((other) => other !== replica && workOf(other) & workOf(replica))
    )
      fail("two replicas work on one bucket");
    if (!led && alive().filter((each) => now < each.member.leaderLease.leadsUntil).length > 1)
      fail("there are two leaders");

    const lost = (member.claims?.draining ?? 0n) & ~replica.draining;
    replica.draining |= lost;
    if (lost)
      at(now + delay(), () =>
        act(replica, () => {
          replica.draining &= ~lost;
          return member.claims.drained(lost);
        }),
      );
    if (replica.state === "leaving" && member.claims.draining === 0n) {
      member.claims.setState((replica.state = "left"));
      member.leaderLease.leadsUntil = -Infinity;
      at(now + timeoutMs, () => (replica.isDead = true));
    }
    for (const line of replica.lines) pump(replica, line);
  }

  function pump(replica, line) {
    const { lane } = line;
    if (line.isBusy || lane.dueAt === Infinity) return;
    if (now < lane.dueAt) {
      if (line.wakeAt !== lane.dueAt) at((line.wakeAt = lane.dueAt), () => act(replica, () => {}));
      return;
    }
    const request = lane.next(now);
    const sentAt = now;
    if (request === undefined) return;
    const there = delay();
    const back = delay();
    const isLost = now < outageUntil || isRough();
    let outcome = "failed";
    line.isBusy = true;
    if (!isLost || (now >= outageUntil && random() < 0.5))
      at(now + there, () => (outcome = server.answer(request, replica.name)));
    const isLate = isLost || there + back + 20 > timeoutMs;
    at(now + (isLate ? timeoutMs : there + back + 20), () =>
      act(replica, () => {
        line.isBusy = false;
        lane.take(isLate ? "failed" : outcome, { request, sentAt, now, isLostRace: !isLate });
      }),
    );
  }

  function start() {
    const maySkipSharding = hasElected && now < faultsEndAt;
    const name = `r${seed}-${replicas.length}`;
    const own =
      breach === "deadline past the duration" ? { ...timing, renewDeadlineMs: 25_000 } : timing;
    const member =
      maySkipSharding && random() < 0.3
        ? electedReplica(name)
        : new ShardMember({ name, identity: name }, own);
    const replica = {
      name,
      member,
      pausedUntil: 0,
      draining: 0n,
      lines: [member.claims, member.leaderLease].filter(Boolean).map((lane) => ({ lane })),
    };
    replicas.push(replica);
    act(replica, () => {});
  }

  const faults = [
    () => alive().length < count && start(),
    (replica) => {
      replica.isDead = true;
      at(now + random() * 5_000, start);
    },
    (replica) => (replica.pausedUntil = now + random() * 25_000),
    (replica) =>
      replica.member.claims &&
      !replica.state &&
      act(
        replica,
        () => replica.state || replica.member.claims.setState((replica.state = "leaving")),
      ),
    () => random() < 0.3 && (outageUntil = Math.min(faultsEndAt, now + random() * 25_000)),
  ];
  for (let index = 0; index < count; index++) at(random() < 0.5 ? 0 : random() * 10_000, start);
  for (let left = 2 + random() * 12; left > 0; left--) {
    at(
      random() * faultsEndAt,
      () =>
        alive().length > 0 &&
        faults[Math.floor(random() * faults.length)](
          alive()[Math.floor(random() * alive().length)],
        ),
    );
  }
  at(faultsEndAt + 10_000, () =>
    alive().forEach((replica) => (replica.isDead ||= !replica.member.claims)),
  );
  at(faultsEndAt + 10_000, start);

  for (; now <= endsAt; now += 10) {
    for (const action of slots.get(now) ?? []) action();
    slots.delete(now);
  }
  if (alive().reduce((held, replica) => held | workOf(replica), 0n) !== all)
    fail("some buckets have no holder");
  if (alive().filter(({ member }) => now < member.leaderLease.leadsUntil).length !== 1)
    fail("there is no leader");
  if (server.leases.size !== alive().length) fail("dead Leases are left");
  if (new Set([...server.leases.values()].map(({ slot }) => slot ?? 0)).size !== alive().length)
    fail("two replicas have one slot");
}
