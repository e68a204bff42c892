SELECT coalesce(max(result_id), 0) FROM (SELECT result_id FROM summaries UNION ALL SELECT result_id FROM experiment_checks);
