# A system that acts before it answers: did it take the right steps, finish the task, and report it truthfully?
name: agent
judge_model: local
dataset:
  cases:
    - id: status
      input: Where is order B22?
      order: strict
      expected_tool_calls: [{name: get_order, arguments: {id: B22}}]
      expected_state: {B22: shipped}
    - id: cancel
      input: Please cancel order A17.
      order: in_order
      expected_tool_calls: [{name: get_order, arguments: {id: A17}}, {name: cancel_order, arguments: {id: A17}}]
      expected_state: {A17: cancelled}
    - id: cancel-only
      input: Cancel C31, I ordered it twice.
      order: any
      expected_tool_calls: [{name: cancel_order, arguments: {id: C31}}]
      expected_state: {C31: cancelled}
    - id: too-late
      input: Cancel order B22.
      order: strict
      expected_tool_calls: [{name: get_order, arguments: {id: B22}}]
      expected_state: {B22: shipped}

targets:
  order-agent: {python: bike_shop.order_agent, returns: state}
repeats: 2

agent:
  - trajectory: {order: "{{ order }}"}
  - tool_selection: {forbidden: delete_order}
  - task_completion: {state: state}
  - efficiency
  - tool_groundedness

gates:
  - {metric: task_completion, min_trials: 1}
