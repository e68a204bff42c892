{# A number between 0 and 1 that depends only on the row and the name, so that every build gives the same shop. #}
{% macro uniform(row, name) -%}
(((md5_number_lower({{ row }} || '{{ name }}') % 1000000) + 0.5) / 1000000)
{%- endmacro %}
