INSERT INTO summaries BY NAME SELECT * EXCLUDE (fields, definition, p_values, differences) FROM incoming;

INSERT INTO definitions SELECT DISTINCT definition_id, definition FROM incoming ANTI JOIN definitions USING (definition_id);
