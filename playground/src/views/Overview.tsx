import { useEffect, useState } from "react";
import type { Interval } from "../../generated/api";
import { useQuery } from "../api/hooks";
import { Columns, Ranking } from "../ui/charts";
import { Await, Empty } from "../ui/states";
import { Content, Facts, Heading, number, words } from "../ui/text";
import { useWaiting } from "./Review";

interface Range {
  name: string;
  interval: Interval;
  buckets: number;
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

export function Overview() {
  const [range, setRange] = useState(DAYS);
  const now = useNow();
  const waiting = useWaiting();
  const query = useQuery("Overview", {
    interval: range.interval,
    from: bucketStart(range.interval, now, 1 - range.buckets),
    to: bucketStart(range.interval, now, 1),
    timeZone: Intl.DateTimeFormat().resolvedOptions().timeZone,
  });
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
              <dl className="card tiles">
                <Tile label="Active memories" value={number(stats.memoryCount)} />
                <Tile label="Superseded" value={number(superseded?.memoryCount ?? 0)} />
                <Tile
                  label="Agents in use"
                  value={stats.byAgent.length < 100 ? stats.byAgent.length : "100+"}
                />
                {waiting && <Tile label="Waiting for review" value={waiting} />}
              </dl>
              <section className="card">
                <div className="row spread">
                  <h2>Memories by time observed</h2>
                  <div className="segments" role="group" aria-label="Range">
                    {RANGES.map((each) => (
                      <button key={each.name} aria-pressed={each === range} onClick={() => setRange(each)}>
                        {each.name}
                      </button>
                    ))}
                  </div>
                </div>
                <Columns
                  title={`Memories in the last ${range.name}`}
                  data={stats.series.map(({ start, count }) => ({
                    label: new Date(start).toLocaleString(undefined, range.format),
                    count,
                  }))}
                />
              </section>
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
                      <a href={`#/memories/${memory.id}`}>
                        <Content text={memory.content} />
                        <Facts memory={memory} />
                      </a>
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

function Tile({ label, value }: { label: string; value: string | number }) {
  return (
    <div>
      <dt>{label}</dt>
      <dd>{value}</dd>
    </div>
  );
}
