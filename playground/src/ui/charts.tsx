import { number } from "./text";

export interface Datum {
  label: string;
  count: number;
}

const [TOP, BASE] = [8, 148];
const MAX_LABELS = 6;

/** The least of 1, 2, 5, 10, 20 and so on that gets past `most` in four steps. */
function gridStep(most: number) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most / 4, 1)));
  return power * ([1, 2, 5].find((step) => step * power * 4 >= most) ?? 10);
}

/** Counts over time. Widths are percentages, so the chart stretches and its text does not. */
export function Columns({ title, data }: { title: string; data: Datum[] }) {
  const most = Math.max(1, ...data.map(({ count }) => count));
  const step = gridStep(most);
  const steps = Math.ceil(most / step);
  const y = (count: number) => BASE - (count / (steps * step)) * (BASE - TOP);
  // A few buckets keep a column's width.
  const x = (place: number) => `${(place / Math.max(data.length, 12)) * 100}%`;
  const every = Math.ceil(Math.max(data.length, 12) / MAX_LABELS);
  const described = data.filter(({ count }) => count > 0).map(({ label, count }) => `${label}: ${count}`);
  return (
    <svg
      className="columns"
      height={BASE + 24}
      role="img"
      aria-label={`${title}. ${described.join(", ") || "None"}`}
    >
      {Array.from({ length: steps + 1 }, (_, line) => line * step).map((count) => (
        <g key={count}>
          <line x2="100%" y1={y(count)} y2={y(count)} />
          <text x={-10} y={y(count) + 4} textAnchor="end">
            {count.toLocaleString(undefined, { notation: "compact" })}
          </text>
        </g>
      ))}
      {data.map(({ label, count }, place) => (
        <g key={place} className="column">
          <title>{`${label}: ${number(count)}`}</title>
          <rect className="lane" x={x(place)} width={x(1)} y={TOP} height={BASE - TOP} />
          <rect x={x(place + 0.18)} width={x(0.64)} y={y(count)} height={BASE - y(count)} rx={2} />
          {(data.length - 1 - place) % every === 0 && (
            <text x={x(place + 0.5)} y={BASE + 20} textAnchor="middle">
              {label}
            </text>
          )}
        </g>
      ))}
    </svg>
  );
}

/** A share, from 0 to 1. */
export function Meter({ share }: { share: number }) {
  return (
    <svg className="meter" aria-hidden="true">
      <rect className="track" width="100%" height="100%" rx={3} />
      <rect width={`${Math.min(Math.max(share, 0), 1) * 100}%`} height="100%" rx={3} />
    </svg>
  );
}

/** The largest counts, most first. */
export function Ranking({ title, data, none }: { title: string; data: Datum[]; none: string }) {
  const ranked = data.filter(({ count }) => count > 0).sort((a, b) => b.count - a.count);
  return (
    <section className="card" aria-label={title}>
      <h2>{title}</h2>
      {ranked.length === 0 && <p className="muted">{none}</p>}
      <ul className="bars">
        {ranked.slice(0, 5).map(({ label, count }) => (
          <li key={label}>
            <span title={label}>{label}</span>
            <Meter share={count / (ranked[0]?.count ?? 1)} />
            <b>{number(count)}</b>
          </li>
        ))}
      </ul>
      {ranked.length > 5 && <p className="muted">and {ranked.length - 5} more</p>}
    </section>
  );
}
