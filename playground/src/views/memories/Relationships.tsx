import type { RelationshipKind } from "../../../generated/api";
import { here } from "../../route";
import { words } from "../../ui/text";
import type { Memory } from "./Detail";

const WIDTH = 460;
const [ROW, BOX] = [58, 48];
const HUB = 26;
/** Where an edge stops bending, and where it meets the other memory. */
const [BEND, END] = [106, 204];

/** Each kind as its target would say it. */
const REVERSED: Record<RelationshipKind, string> = {
  SUPERSEDES: "superseded by",
  CONTRADICTS: "contradicted by",
  SPECIALIZES: "specialized by",
  GENERALIZES: "generalized by",
  MERGED_FROM: "merged into",
  DERIVED_FROM: "source of",
};

/** The memory on the left, and its neighbours on the right. Each line reads from left to right. */
export function Relationships({ memory }: { memory: Memory }) {
  const height = memory.relationships.length * ROW;
  const middle = height / 2;
  return (
    <section>
      <h2>Relationships</h2>
      <svg className="graph" viewBox={`0 0 ${WIDTH} ${height}`} role="group" aria-label="Relationships">
        <circle cx={HUB + 1} cy={middle} r={HUB} />
        <text className="hub" x={HUB + 1} y={middle + 4} textAnchor="middle">
          This
        </text>
        {memory.relationships.map(({ kind, source, target }, place) => {
          const outward = source.id === memory.id;
          const other = outward ? target : source;
          const y = (place + 0.5) * ROW;
          const [start, turn] = [2 * HUB + 2, HUB + BEND / 2];
          const verb = outward ? words(kind).toLowerCase() : REVERSED[kind];
          return (
            <g key={`${kind} ${source.id} ${target.id}`} className={kind.toLowerCase()}>
              <path
                className="edge"
                d={`M${start} ${middle}C${turn} ${middle} ${turn} ${y} ${BEND} ${y}H${END}`}
              />
              <path className="arrow" d={`M${END} ${y}l-8 -4v8z`} />
              <text x={BEND} y={y - 7}>
                {verb}
              </text>
              <foreignObject x={END} y={y - BOX / 2} width={WIDTH - END} height={BOX}>
                <a href={here({ id: other.id })} aria-label={`This, ${verb}: ${other.content}`}>
                  <span dir="auto">{other.content}</span>
                </a>
              </foreignObject>
            </g>
          );
        })}
      </svg>
    </section>
  );
}
