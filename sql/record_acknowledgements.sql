-- An acknowledgement seen for the first time was written about the nights stored so far.
-- On a metric that has never been broken it stays open, since it can only mean the first episode.
INSERT INTO acknowledgements
SELECT metric, reason, until, max(as_of)
FROM acknowledged ANTI JOIN acknowledgements USING (metric, reason, until) JOIN summaries USING (metric)
GROUP BY ALL
HAVING bool_or(metric_verdict IN ($broken_verdicts));
