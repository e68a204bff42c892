-- What an archive's index has in place of the rows of `details` and `simulations`.
USE packed;
CREATE SCHEMA aavalid_parts;

-- It grows with each index that replaces another.
CREATE TABLE aavalid_parts.generation (generation BIGINT NOT NULL);

-- Where in a part a result's JSON lies, in bytes.
CREATE TABLE aavalid_parts.details (
    result_id BIGINT NOT NULL,
    part VARCHAR NOT NULL,
    start BIGINT NOT NULL,
    length INTEGER NOT NULL
);

CREATE TABLE aavalid_parts.draws (result_id BIGINT NOT NULL, part VARCHAR NOT NULL, draws INTEGER NOT NULL);

-- These views would be empty here, and a user's SQL should fail rather than find nothing.
DROP VIEW IF EXISTS experiment_results;
DROP VIEW IF EXISTS experiments;
DROP VIEW IF EXISTS results;
DROP VIEW IF EXISTS draws;

USE memory;

-- Everything that has details, and what of it the earlier index has too.
CREATE OR REPLACE TEMP TABLE entries AS
SELECT result_id, as_of, checked_at FROM history.summaries
UNION ALL
SELECT result_id, as_of, checked_at FROM history.experiment_checks;

CREATE OR REPLACE TEMP TABLE unchanged AS FROM entries LIMIT 0;
