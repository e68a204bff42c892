# The shop's metrics, as GrowthBook's bulk import takes them.
factTables:
  - id: lines
    data:
      name: Invoice lines
      datasource: ds_shop
      owner: analytics
      userIdTypes: [customer_id]
      sql: |
        SELECT customer_id, invoiced_at AS timestamp, invoice, stock_code, country, quantity,
            quantity * CAST(unit_price AS DECIMAL(12, 3)) AS amount
        FROM online_retail
        WHERE invoiced_at BETWEEN '{{startDate}}' AND '{{endDate}}'

factTableFilters:
  - factTableId: lines
    id: sold
    data: {name: Not a refund, value: quantity > 0}

factMetrics:
  - id: revenue
    data:
      name: Revenue
      description: What each customer ordered, before refunds.
      tags: [money]
      metricType: mean
      numerator: &sales
        factTableId: lines
        column: amount
        rowFilters: [{operator: saved_filter, values: [sold]}]
  - id: capped_revenue
    data:
      name: Capped revenue
      metricType: mean
      numerator: *sales
      cappingSettings: {type: percentile, value: 0.99}
  - id: order_value
    data:
      name: Order value
      metricType: ratio
      numerator: *sales
      denominator:
        factTableId: lines
        column: invoice
        aggregation: count distinct
        rowFilters: [{operator: saved_filter, values: [sold]}]
  - id: refunded
    data:
      name: Had a refund
      metricType: proportion
      numerator:
        factTableId: lines
        rowFilters: [{column: quantity, operator: "<", values: ["0"]}]
  - id: second_week
    data:
      name: Came back in the second week
      metricType: retention
      numerator: {factTableId: lines}
      windowSettings: {type: conversion, delayValue: 7, delayUnit: days, windowValue: 1, windowUnit: weeks}
  - id: line_p90
    data:
      name: 90th percentile of a line
      metricType: quantile
      numerator: *sales
      quantileSettings: {type: event, quantile: 0.9, ignoreZeros: true}
  - id: active_share
    data:
      name: Share of days with an invoice
      metricType: dailyParticipation
      numerator: {factTableId: lines}
