-- No table has a key or an index: there is one writer, and an index would double the size of the draws.

CREATE TABLE aavalid_format (version INTEGER NOT NULL);
INSERT INTO aavalid_format VALUES (0);

-- A row per metric, segment, split and date, with only what the change rules and the timelines read.
CREATE TABLE summaries (
    result_id BIGINT NOT NULL,
    metric VARCHAR NOT NULL,
    segment VARCHAR NOT NULL, -- '' for the whole metric
    split VARCHAR NOT NULL,
    as_of DATE NOT NULL,
    checked_at TIMESTAMP NOT NULL, -- UTC
    definition_id VARCHAR NOT NULL,
    fingerprint VARCHAR NOT NULL,
    min_ids_ratio DOUBLE NOT NULL,
    verdict VARCHAR NOT NULL,
    ids BIGINT,
    false_positive_rate DOUBLE,
    rate_low DOUBLE,
    rate_high DOUBLE,
    lower_rate DOUBLE,
    higher_rate DOUBLE
);

-- The whole result as JSON, so that a result can gain a field with no migration.
CREATE TABLE details (result_id BIGINT NOT NULL, fields VARCHAR NOT NULL);

CREATE TABLE definitions (definition_id VARCHAR NOT NULL, fields VARCHAR NOT NULL);

CREATE TABLE simulations (result_id BIGINT NOT NULL, draw INTEGER NOT NULL, p_value FLOAT, difference FLOAT);

-- An acknowledgement covers the episodes that had started by `written_after`.
CREATE TABLE acknowledgements (
    metric VARCHAR NOT NULL,
    reason VARCHAR NOT NULL,
    until DATE NOT NULL,
    written_after DATE NOT NULL
);

-- The troubles that each channel has been told of, and that it has not yet heard the end of.
CREATE TABLE announcements (
    channel VARCHAR NOT NULL,
    metric VARCHAR NOT NULL,
    segment VARCHAR NOT NULL,
    split VARCHAR NOT NULL,
    kind VARCHAR NOT NULL, -- 'broken' or 'failing'
    as_of DATE NOT NULL,
    delivered BOOLEAN NOT NULL
);
