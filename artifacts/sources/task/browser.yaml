- name: order-seeds
  instructions: Order three packets of kale seeds, in the name of Allotment 12.
  tools:
    - {name: browser, files: shop}
  answer:
    - {name: browser_click, arguments: {role: link, name: Order}}
    - {name: browser_select, arguments: {role: combobox, name: Seeds, option: Kale}}
    - {name: browser_type, arguments: {role: spinbutton, name: Packets, text: '3'}}
    - {name: browser_type, arguments: {role: textbox, name: Name, text: Allotment 12}}
    - {name: browser_click, arguments: {role: button, name: Send}}
  verifier:
    kind: state
    settings:
      partial: true
      expected:
        browser:
          posts: [{path: /thanks.html, data: {seeds: Kale, packets: '3', name: Allotment 12}}]
