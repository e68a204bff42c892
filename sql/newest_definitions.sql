SELECT metric, split, arg_max(fingerprint, as_of), arg_max(segment_columns, as_of)
FROM summaries
WHERE segment = ''
GROUP BY ALL;
