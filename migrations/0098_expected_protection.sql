-- The policies, grants, triggers and functions as the migrations left them, which `migrate` records
-- and `serve` and `doctor` compare with the catalogue. No tenant data.
CREATE TABLE expected_protection (
    kind text NOT NULL,
    relation text NOT NULL,
    name text NOT NULL,
    -- The statement that makes it.
    definition text NOT NULL,
    PRIMARY KEY (kind, relation, name)
);
GRANT SELECT ON expected_protection TO app_user;
