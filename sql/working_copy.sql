-- A reader applies renames, trials and waiting results to this copy in memory, with the same SQL as a writer.
USE memory;
CREATE TABLE summaries AS FROM history.summaries;
CREATE TABLE definitions AS FROM history.definitions;
CREATE TABLE acknowledgements AS FROM history.acknowledgements;
CREATE TABLE announcements AS FROM history.announcements;
CREATE TABLE listings AS FROM history.listings;
CREATE TABLE renames AS FROM history.renames;
CREATE TABLE failed_reruns AS FROM history.failed_reruns;
CREATE TABLE experiment_checks AS FROM history.experiment_checks;
