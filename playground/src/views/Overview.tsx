import { useEffect, useState } from "react";
import type { Interval } from "../../generated/api";
import { useQuery } from "../api/hooks";
import { Columns, Ranking } from "../ui/charts";
import { useChoices } from "../route";
import { Tiles } from "../ui/lists";
import { Await, Empty } from "../ui/states";
import { Heading, MemoryLink, number, TIME_ZONE, words } from "../ui/text";
import { useWaiting } from "./Review";

interface Range {
  name: string;
  interval: Interval;
  /** Left out, it runs from the first memory to the last. */
  buckets?: number;
  format: Intl.DateTimeFormatOptions;
}

const DAYS: Range = {
  name: "30 days",
  interval: "DAY",
  buckets: 30,
  format: { month: "short", day: "numeric" },
};
const RANGES: Range[] = [
  { name: "24 hours", interval: "HOUR", buckets: 24, format: { hour: "numeric" } },
  DAYS,
  { name: "12 months", interval: "MONTH", buckets: 12, format: { month: "short", year: "numeric" } },
  { name: "All time", interval: "MONTH", format: { month: "short", year: "numeric" } },
];

/** When the bucket `offset` places after the current one begins, in the browser's time zone. */
function bucketStart(interval: Interval, now: Date, offset: number) {
  const [year, month, day] = [now.getFullYear(), now.getMonth(), now.getDate()];
  if (interval === "MONTH") return new Date(year, month + offset).toISOString();
  if (interval === "DAY") return new Date(year, month, day + offset).toISOString();
  return new Date(year, month, day, now.getHours() + offset).toISOString();
}

/** The time to within a minute, so that a chart left open moves on. */
function useNow() {
  const [now, setNow] = useState(() => new Date());
  useEffect(() => {
    const timer = setInterval(() => setNow(new Date()), 60_000);
    return () => clearInterval(timer);
  }, []);
  return now;
}

function Chart() {
  const { choices, choose } = useChoices({ range: DAYS.name });
  const range = RANGES.find(({ name }) => name === choices.range) ?? DAYS;
  const { interval, buckets } = range;
  const now = useNow();
  const bounds = buckets && {
    from: bucketStart(interval, now, 1 - buckets),
    to: bucketStart(interval, now, 1),
  };
  const query = useQuery("Series", { interval, timeZone: TIME_ZONE, ...(bounds || {}) });
  return (
    <section className="card">
      <div className="row spread">
        <h2>Memories by time observed</h2>
        <div className="segments" role="group" aria-label="Range">
          {RANGES.map(({ name }) => (
            <button key={name} aria-pressed={name === range.name} onClick={() => choose("range", name)}>
              {name}
            </button>
          ))}
        </div>
      </div>
      <Await query={query}>
        {({ stats }) => (
          <Columns
            title={`Memories over ${range.name}`}
            data={(stats?.series ?? []).map(({ start, count }) => ({
              label: new Date(start).toLocaleString(undefined, range.format),
              count,
            }))}
          />
        )}
      </Await>
    </section>
  );
}

export function Overview() {
  const waiting = useWaiting();
  const query = useQuery("Overview", {});
  return (
    <>
      <Heading title="Overview" about="What this org's agents remember." />
      <Await query={query}>
        {({ stats, superseded, memories }) =>
          !stats || (stats.memoryCount === 0 && !superseded?.memoryCount) ? (
            <div className="card">
              <Empty title="Nothing is remembered yet">
                Store something under <a href="#/memories">Memories</a> or in{" "}
                <a href="#/graphiql">GraphiQL</a>.
              </Empty>
            </div>
          ) : (
            <>
              <Tiles
                of={{
                  "Active memories": number(stats.memoryCount),
                  Superseded: number(superseded?.memoryCount ?? 0),
                  "End users": number(stats.actorCount),
                  "Agents in use": stats.byAgent.length < 100 ? number(stats.byAgent.length) : "100+",
                  "Waiting for review": waiting,
                }}
              />
              <Chart />
              <div className="rankings">
                <Ranking
                  title="Categories"
                  none="No active memories."
                  data={stats.byCategory.map(({ category, count }) => ({ label: words(category), count }))}
                />
                <Ranking
                  title="Top tags"
                  none="Nothing is tagged."
                  data={stats.byTag.map(({ tag, count }) => ({ label: tag, count }))}
                />
                <Ranking
                  title="Agents"
                  none="No active memories."
                  data={stats.byAgent.map(({ agent, count }) => ({ label: agent.name, count }))}
                />
                <Ranking
                  title="End users"
                  none="No private memories."
                  data={stats.byActor.map(({ actorId, count }) => ({ label: actorId, count }))}
                />
                <Ranking
                  title="Redactions"
                  none="Nothing was redacted."
                  data={stats.byRedaction.map(({ category, count }) => ({ label: category, count }))}
                />
              </div>
              <section className="card flush">
                <h2>Latest</h2>
                <ul className="list latest">
                  {memories?.nodes.map((memory) => (
                    <li key={memory.id}>
                      <MemoryLink memory={memory} />
                    </li>
                  ))}
                </ul>
              </section>
            </>
          )
        }
      </Await>
    </>
  );
}
