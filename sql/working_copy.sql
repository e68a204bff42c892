-- A reader lays renames, trials and waiting results over this copy, with the statements that a writer uses.
USE memory;
CREATE TABLE summaries AS FROM history.summaries;
CREATE TABLE definitions AS FROM history.definitions;
CREATE TABLE acknowledgements AS FROM history.acknowledgements;
CREATE TABLE announcements AS FROM history.announcements;
CREATE TABLE listings AS FROM history.listings;
CREATE TABLE renames AS FROM history.renames;
CREATE TABLE failed_reruns AS FROM history.failed_reruns;
CREATE TABLE experiment_checks AS FROM history.experiment_checks;
