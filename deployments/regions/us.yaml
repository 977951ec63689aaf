title: United States
everywhere: true
