SELECT DISTINCT metric FROM summaries WHERE verdict IN ($broken_verdicts);
