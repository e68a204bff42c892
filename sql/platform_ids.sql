-- Each stored metric, with the ID that it last had on the platform that it was imported from.
SELECT metric, json_extract_string(fields, '$.platform_id')
FROM (SELECT metric, arg_max(definition_id, as_of) AS definition_id FROM listings GROUP BY metric)
JOIN definitions USING (definition_id);
