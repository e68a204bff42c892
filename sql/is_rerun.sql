SELECT 1 FROM summaries SEMI JOIN incoming USING (metric, split, as_of) LIMIT 1;
