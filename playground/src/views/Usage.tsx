import { useQuery } from "../api/hooks";
import { useChoices } from "../route";
import { Columns } from "../ui/charts";
import { Options } from "../ui/forms";
import { Tiles } from "../ui/lists";
import { Await } from "../ui/states";
import { Heading, number } from "../ui/text";

const CHARTS = { memoriesWritten: "Memories written", searches: "Searches" };

const inUtc = (date: Date, format: Intl.DateTimeFormatOptions) =>
  date.toLocaleString(undefined, { ...format, timeZone: "UTC" });
const monthAfter = (date: Date, months: number) =>
  new Date(Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + months));
const monthOf = (date: Date) => date.toISOString().slice(0, 7);

export function Usage() {
  const months = Array.from({ length: 24 }, (_, ago) => monthAfter(new Date(), -ago));
  const { choices, control } = useChoices({ month: monthOf(new Date()) });
  const from = months.find((month) => monthOf(month) === choices.month) ?? monthAfter(new Date(), 0);
  const query = useQuery(
    "Used",
    { from: from.toISOString(), to: monthAfter(from, 1).toISOString() },
    "polled",
  );
  const names = months.map(
    (month) => [monthOf(month), inUtc(month, { month: "long", year: "numeric" })] as const,
  );
  return (
    <>
      <Heading title="Usage" about="What this org has used, by day in UTC. Deleting does not lower it.">
        <select {...control("month", "Month")}>
          <Options of={Object.fromEntries(names)} />
        </select>
      </Heading>
      <Await query={query}>
        {({ usage }) =>
          usage && (
            <>
              <Tiles
                of={{
                  "Memories written": number(usage.memoriesWritten),
                  Searches: number(usage.searches),
                  "Model tokens": number(usage.modelTokens),
                  "Most memories stored": number(usage.storedMemories),
                  "Most bytes stored": number(usage.storedBytes),
                }}
              />
              {Object.entries(CHARTS).map(([count, title]) => (
                <section key={count} className="card">
                  <h2>{title} by day</h2>
                  <Columns
                    title={title}
                    data={usage.days.map((day) => ({
                      label: inUtc(new Date(day.start), { month: "short", day: "numeric" }),
                      count: day[count as keyof typeof CHARTS],
                    }))}
                  />
                </section>
              ))}
            </>
          )
        }
      </Await>
    </>
  );
}
