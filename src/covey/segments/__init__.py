"""From a table to named, explained segments."""
