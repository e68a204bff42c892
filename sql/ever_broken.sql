SELECT DISTINCT metric FROM summaries WHERE metric_verdict IN ($broken_verdicts);
