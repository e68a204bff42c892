metrics:
  - name: revenue
    label: Revenue
    description: What customers ordered, before returns.
    type: simple
    type_params: {measure: amount}
    config:
      meta: {owner: finance, tags: [money]}

  - name: eu_revenue
    label: Revenue from the EU
    type: simple
    type_params: {measure: amount}
    filter: "{{ Dimension('customer__region') }} = 'EU'"

  - name: returns
    label: Returned orders
    type: simple
    type_params: {measure: orders}
    filter: "{{ Dimension('order__is_returned') }}"

  - name: return_rate
    label: Return rate
    type: ratio
    type_params: {numerator: returns, denominator: orders}

  - name: orders_per_phone_visit
    label: Orders per visit, on phones
    type: ratio
    type_params:
      numerator: {name: orders, filter: "{{ Dimension('order__device') }} = 'phone'"}
      denominator: {name: visits, filter: "{{ Dimension('visit__device') }} = 'phone'"}

  - name: kept_revenue
    label: Revenue less returns and discounts
    type: derived
    type_params:
      expr: revenue - returned - COALESCE(discounts, 0)
      metrics:
        - {name: revenue}
        - {name: revenue, alias: returned, filter: "{{ Dimension('order__is_returned') }}"}
        - {name: discounts}

  - name: weekly_orders
    label: Orders in the last seven days
    type: cumulative
    type_params:
      measure: orders
      cumulative_type_params: {window: 7 days}

  - name: visit_to_order
    label: Visitors who order within two days of a visit
    type: conversion
    type_params:
      conversion_type_params:
        entity: customer
        base_measure: visitors
        conversion_measure: buyers
        window: 2 days

  - name: revenue_growth
    label: Revenue over that of the month before
    type: derived
    type_params:
      expr: revenue / earlier
      metrics:
        - {name: revenue}
        - {name: revenue, alias: earlier, offset_window: 1 month}
